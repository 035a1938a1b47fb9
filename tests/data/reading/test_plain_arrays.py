import tracemalloc
import zipfile

import numpy as np
import pytest
from data.reading.flow_files import (
    FRAMES,
    SHAPE,
    VELOCITY,
    all_frames,
    building,
    flow,
    save,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from scalesplit.data.opening import open_dataset
from scalesplit.data.readers import numpy_files
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import whole


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.data())
def test_any_box_of_any_layout_equals_numpys(tmp_path_factory, draw):
    shape = draw.draw(st.lists(st.sampled_from([1, 3, 8, 70]), min_size=1, max_size=3))
    dtype = draw.draw(st.sampled_from(["<f2", ">f4", "<f8", ">i2"]))
    values = np.random.default_rng(0).integers(0, 999, shape).astype(dtype)
    values = np.asarray(values, order=draw.draw(st.sampled_from("CF")))
    path = tmp_path_factory.getbasetemp() / "box.npz"
    draw.draw(st.sampled_from([np.savez, np.savez_compressed]))(path, a=np.ones(3), b=values)
    index = []
    for size in shape:
        start = draw.draw(st.integers(0, size - 1))
        stop = draw.draw(st.none() | st.integers(start + 1, size))
        index.append(start if stop is None else slice(start, stop))
    assert_array_equal(numpy_files.in_npz(path)[1].array[tuple(index)], values[tuple(index)])


@pytest.mark.parametrize("order", ["tcxyz", "tzyxc", "tcyxz", "tczxy"])
def test_the_order_and_the_velocity_are_inferred(tmp_path, capsys, order):
    pressure_first = FRAMES[:, [3, 0, 1, 2]]
    stored = pressure_first.transpose(["tcxyz".index(axis) for axis in order])
    data = open_dataset(save(tmp_path / "run.npy", np.ascontiguousarray(stored)))
    assert data.channels == ("data_0", *VELOCITY)
    assert_array_equal(all_frames(data), pressure_first)
    assert f"stored as {order.replace('t', '').replace('c', '')}" in capsys.readouterr().err


def test_noise_can_be_read_but_its_grid_must_be_described(tmp_path):
    noise = np.random.default_rng(0).normal(size=(5, 3, *SHAPE)).astype(np.float32)
    path = save(tmp_path / "a.npy", noise)
    assert_array_equal(all_frames(open_dataset(path)), noise)
    with pytest.raises(ScaleSplitError, match="--axes"):
        _ = open_dataset(path).grid
    with pytest.raises(ScaleSplitError, match="--periodic"):
        _ = open_dataset(path, axes="zyx").grid
    grid = open_dataset(path, axes="zyx", periodic="z", spacing="1,2,3").grid
    assert (grid.shape, grid.periodic, grid.spacing) == (SHAPE[::-1], (0, 0, 1), (1, 2, 3))


def test_frames_are_ordered_by_number_and_a_gap_is_named(tmp_path, capsys):
    for frame, number in zip(FRAMES, (80, 90, 100, 120), strict=True):
        for name, values in zip(("u1", "u2", "u3", "p"), frame, strict=True):
            save(tmp_path / f"{name}_t{number}_n20.npy", values)
    save(tmp_path / "mean.npy", FRAMES[0, 0])
    data = open_dataset(tmp_path, step=0.5)
    assert data.channels == (*VELOCITY, "p")
    assert_array_equal(all_frames(data), FRAMES)
    assert data.pairs() == [(0, 0, 1, 0.5), (0, 1, 2, 0.5)]
    assert "between frames 2 and 3" in capsys.readouterr().err
    assert open_dataset(tmp_path, step=0.5, lag=2).pairs() == [(0, 0, 2, 1.0)]


def test_folders_and_whole_files_are_trajectories(tmp_path):
    for run in 2, 10:
        save(tmp_path / "whole" / f"case{run}.npy", run * FRAMES)
        for index, frame in enumerate(FRAMES):
            save(tmp_path / "split" / f"run{run}" / f"{index}.npy", run * frame)
    for path in "whole", "split", "split/run*/*.npy":
        data = open_dataset(tmp_path / path, channels="u,v,w,p")
        assert data.trajectory_count == 2
        assert_array_equal(all_frames(data, 1), 10 * FRAMES)


def test_a_series_for_each_variable_with_a_common_prefix(tmp_path):
    for channel, name in enumerate(["u", "v", "w", "T"]):
        save(tmp_path / "bare" / f"{name}.npy", FRAMES[:3, channel])
        for index in range(3):
            save(tmp_path / "prefixed" / f"sim_{name}_step_{index}.npy", FRAMES[index, channel])
    for folder in "bare", "prefixed":
        data = open_dataset(tmp_path / folder)
        assert data.channels[:3] == VELOCITY
        assert_array_equal(all_frames(data), FRAMES[:3])


def test_npz_with_named_components_and_a_vector_of_the_users(tmp_path):
    np.savez(tmp_path / "a.npz", **{name: FRAMES[:, i] for i, name in enumerate(["p", "q", "r"])})
    data = open_dataset(tmp_path / "a.npz", vectors="velocity=P,q,r", axes="txyz")
    assert data.channels == VELOCITY
    assert_array_equal(all_frames(data), FRAMES[:, :3])


def test_cell_proportions_are_inferred(tmp_path):
    lengths = (2.0, 4.8, 1.2)
    points = [np.arange(n) * side / n for n, side in zip(SHAPE, lengths, strict=True)]
    data = open_dataset(save(tmp_path / "a.npy", flow(0, points, lengths)[:3]))
    assert_allclose(data.grid.spacing, (1, 3, 1), rtol=0.06)


def test_a_repeated_end_is_dropped_and_a_cut_axis_is_not_periodic(tmp_path):
    padded = np.pad(FRAMES, [(0, 0), (0, 0), (0, 1), (0, 0), (0, 0)], mode="wrap")
    data = open_dataset(save(tmp_path / "a.npy", padded[:, :, :, :-2]))
    assert_array_equal(all_frames(data), FRAMES[:, :, :, :-2])
    assert data.grid.periodic == (True, False, True)


def test_two_walls_are_no_seam(tmp_path):
    walls = FRAMES[:, :3] * np.linspace(0, 1, 12) * np.linspace(1, 0, 12)
    data = open_dataset(save(tmp_path / "a.npy", walls), axes="xyz")
    assert (data.shape, data.grid.periodic) == (SHAPE, (True, True, False))


@pytest.mark.parametrize("kind", ["mask", "heights", "nan", "zero"])
def test_solids_of_plain_arrays(tmp_path, kind):
    solid = building()
    path = save(tmp_path / "a.npy", np.where(solid, np.nan if kind == "nan" else 0, FRAMES))
    arrays = {"mask": ~solid.T, "heights": solid.sum(axis=2).T - 0.5}
    mask = save(tmp_path / "city.npy", arrays[kind]) if kind in arrays else None
    data = open_dataset(path, mask=mask, axes="xyz", channels="u,v,w,p")
    assert_array_equal(data.read_static(whole(SHAPE))[0], solid)
    assert_array_equal(all_frames(data), FRAMES * ~solid)


@pytest.mark.parametrize(
    "still",
    [
        [np.s_[..., :5, :, :]],
        [np.s_[..., 10:, :8, 6:]],
        [np.s_[..., 0], np.s_[..., -1], np.s_[..., 0, :], np.s_[..., -1, :]],
        [np.s_[index, :, 2 + index : 12, 3:9, 3:9] for index in range(4)],
    ],
    ids=["lost slab", "lost corner", "duct walls", "shrinking calm"],
)
def test_other_zeros_are_not_taken_for_solids(tmp_path, still):
    frames = FRAMES[:, :3].copy()
    for index in still:
        frames[index] = 0
    assert open_dataset(save(tmp_path / "a.npy", frames), axes="xyz").static_channels == ()


def test_a_lone_frame_shows_buildings_but_not_a_calm(tmp_path):
    town, blast = (
        open_dataset(save(tmp_path / f"{name}.npy", FRAMES[0, :3] * moving), axes="cxyz")
        for name, moving in (("town", ~building()), ("blast", building()))
    )
    assert_array_equal(town.read_static(whole(SHAPE))[0], building())
    assert blast.static_channels == ()


def test_a_compressed_series_is_unpacked_once(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", velocity=FRAMES[:, :3])
    data = open_dataset(tmp_path / "a.npz")
    monkeypatch.delattr(zipfile, "ZipFile")
    assert_array_equal(all_frames(data), FRAMES[:, :3])


def test_raw_binary(tmp_path):
    for index, frame in enumerate(FRAMES):
        for name, values in zip("uvw", frame, strict=False):
            record = values.T.astype(">f8").tobytes()
            marker = len(record).to_bytes(4, "big")
            (tmp_path / f"{name}.{index}.bin").write_bytes(marker + record + marker)
    assert_array_equal(all_frames(open_dataset(tmp_path, shape=SHAPE, dtype=">f8")), FRAMES[:, :3])
    faults = {"--shape": {}, "no multiple": {"shape": 7, "dtype": "f4"}}
    for cause, options in (faults | {"check --dtype": {"shape": SHAPE, "dtype": "<f8"}}).items():
        with pytest.raises(ScaleSplitError, match=cause):
            open_dataset(tmp_path, **options)


def test_raw_binary_of_frames_and_channels(tmp_path):
    FRAMES.transpose(0, 4, 3, 2, 1).tofile(path := tmp_path / "a.raw")
    options = {"shape": "20x16x12", "dtype": "float32", "channels": "u,v,w,p"}
    assert_array_equal(all_frames(open_dataset(path, axes="tzyxc", **options)), FRAMES)


def test_a_box_of_a_large_frame_takes_little_memory(tmp_path):
    values = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (3, 512, 512, 512))
    values[1, 300, 301, 302] = 7
    del values
    data = open_dataset(tmp_path / "a.npy", axes="xyz", periodic="none")
    tracemalloc.start()
    box = data.read(0, np.s_[290:322, 290:322, 290:322])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (box[1, 10, 11, 12], box.sum()) == (7, 7)
    assert peak < 2**21


def test_components_before_frames(tmp_path):
    series = np.tile(FRAMES[:, :3], (3, 1, 1, 1, 1))
    named, unnamed = (save(tmp_path / name, series.swapaxes(0, 1)) for name in ("u.npy", "a.npy"))
    assert_array_equal(all_frames(open_dataset(named)), series)
    with pytest.raises(ScaleSplitError, match="--axes ctxyz"):
        open_dataset(unnamed)
    assert_array_equal(all_frames(open_dataset(unnamed, axes="ctxyz")), series)


@pytest.mark.parametrize(
    "arrays",
    [
        {"theta": FRAMES[0, 0], "t": np.arange(SHAPE[0])},
        {"u": FRAMES[0, 0], "v": FRAMES[0, 1]},
        {"velocity": np.moveaxis(FRAMES[0, :2], 0, -1)},
    ],
)
def test_a_2d_series_is_not_taken_for_one_3d_frame(tmp_path, arrays):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ScaleSplitError, match=r"a.npz.*2D"):
        open_dataset(tmp_path / "a.npz")
    assert open_dataset(tmp_path / "a.npz", axes="xyz").shape == SHAPE


def test_bad_numpy_files(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([{}], dtype=object))
    np.save(tmp_path / "2D.npy", np.ones((9, 2, 16, 16, 1)))
    (tmp_path / "truncated.npy").write_bytes(save(tmp_path / "a.npy", FRAMES).read_bytes()[:-1])
    (tmp_path / "empty.npy").touch()
    (tmp_path / "corrupt.npy").write_text("<html>Not found</html>")
    with (tmp_path / "absurd.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**5,) * 3}
        np.lib.format.write_array_header_1_0(file, header)
    for cause in "pickled", "2D", "truncated", "empty", "corrupt", "absurd":
        with pytest.raises(ScaleSplitError, match=f"{cause}.npy.* {cause}"):
            open_dataset(tmp_path / f"{cause}.npy")


def test_a_file_cut_after_opening_is_named_at_the_read(tmp_path):
    data = open_dataset(path := save(tmp_path / "a.npy", FRAMES))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ScaleSplitError, match=r"a.npy is truncated"):
        data.frame(3)
