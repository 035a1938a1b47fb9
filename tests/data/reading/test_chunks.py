import pickle

import h5py
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from scalesplit import open_dataset
from scalesplit.data.readers import chunks, handles

VALUES = np.arange(3 * 5 * 4 * 7, dtype=">f4").reshape(3, 5, 4, 7)


class Counting:
    shape, dtype, reads = VALUES.shape, VALUES.dtype, 0

    def __getitem__(self, index):
        self.reads += 1
        return VALUES[index]


def use_small_shelf(patch, room):
    patch.setattr(chunks, "SMALLEST_CHUNK", 1)
    patch.setattr(chunks, "MOST_BYTES", room)
    patch.setattr(chunks, "_shelf", handles.Handle(chunks._new_shelf))


def entries(size):
    bound = st.none() | st.integers(0, size + 1)
    return st.integers(-size, size - 1) | st.builds(slice, bound, bound)


@given(
    sides=st.tuples(*(st.integers(1, size + 1) for size in VALUES.shape)),
    indices=st.lists(st.tuples(*map(entries, VALUES.shape)), min_size=3, max_size=8),
    room=st.sampled_from([0, 300, 10**6]),
)
def test_boxes_are_those_of_numpy_however_little_room_there_is(sides, indices, room):
    with pytest.MonkeyPatch.context() as patch:
        use_small_shelf(patch, room)
        array = chunks.unpacked_once(Counting(), sides)
        for index in 2 * indices:
            assert_array_equal(array[index], VALUES[index])
        assert chunks._shelf.get().file.seek(0, 2) <= room


def test_each_chunk_is_unpacked_once(monkeypatch):
    use_small_shelf(monkeypatch, 10**6)
    array = chunks.unpacked_once(source := Counting(), (2, 5, 4, 4))
    for index in np.ndindex(VALUES.shape):
        array[index]
    assert source.reads == 4


@pytest.mark.parametrize("suffix", ["h5", "nc", "zarr"])
def test_compressed_files_give_their_values_from_the_shelf(tmp_path, monkeypatch, suffix):
    use_small_shelf(monkeypatch, 10**6)
    path, sides, frames = tmp_path / f"a.{suffix}", (2, 3, 4, 4), VALUES.astype("f4")
    source = xarray.Dataset({"p": (("time", *"xyz"), frames)})
    if suffix == "h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("p", data=VALUES, chunks=sides, compression="gzip")
    elif suffix == "nc":
        source.to_netcdf(path, encoding={"p": {"zlib": True, "chunksizes": sides}})
    else:
        source.to_zarr(path, encoding={"p": {"chunks": sides}}, consolidated=False)
    data = open_dataset(path, periodic="none", **{"axes": "txyz"} if suffix == "h5" else {})
    region = np.s_[1:5, 1:3, 2:6]
    for copy in data, data, pickle.loads(pickle.dumps(data)):
        assert_array_equal(copy.read(1, region)[0], frames[1][region])
    assert chunks._shelf.get().offsets
