import gc
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import psutil
import pytest
from data.reading.flow_files import (
    FRAMES,
    SHAPE,
    all_frames,
    building,
    centred_netcdf,
    write_hdf5,
    write_netcdf,
    write_well,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from scalesplit.data import solids, timing
from scalesplit.data.fields import Field
from scalesplit.data.naming import find_fields
from scalesplit.data.opening import from_arrays, open_dataset
from scalesplit.data.readers import handles
from scalesplit.data.readers.contents import Variable
from scalesplit.data.writers.series import create_series
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.distance import signed_distance
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import blocks, whole

FIELDS = (Field("velocity", 1), Field("pressure"))


@pytest.mark.parametrize(
    "names",
    [
        "u v w",
        "U V W",
        "vx vy vz",
        "u_x u_y u_z",
        "velocity_x Velocity_Y VELOCITY_Z",
        "u1 u2 u3",
        "x-velocity y-velocity z-velocity",
        "UX_ms-1 UY_ms-1 UZ_ms-1",
        "Velocity:0 Velocity:1 Velocity:2",
    ],
)
def test_spellings_of_velocity(names):
    stored = sorted([*names.split(), "sca1", "sca2", "sca3", "qv"], reverse=True)
    fields = find_fields([Variable(name, np.ones((2, 2, 2)), "xyz") for name in stored], {})
    assert [name for name, _ in fields.pop(Field("velocity", 1))] == names.split()
    assert set(fields) == set(map(Field, ["sca1", "sca2", "sca3", "qv"]))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(0.45, 0.6), min_size=5, max_size=40), st.data())
def test_wobbling_intervals_are_no_gap_but_a_lost_frame_is(intervals, draw):
    times = np.cumsum([0, *intervals])
    assert not timing.gaps(times).any()
    lost = draw.draw(st.integers(1, len(times) - 2))
    times[lost + 1 :] += 0.1
    assert np.flatnonzero(timing.gaps(np.delete(times, lost))).tolist() == [lost - 1]


def test_arrays_are_neither_changed_nor_aliased():
    frames = np.where(building(), np.nan, FRAMES)
    data = from_arrays(frames, fields=FIELDS, grid=Grid.uniform(SHAPE), solid=building())
    data.frame(0)[:] = 1
    assert_array_equal(all_frames(data), FRAMES * ~building())
    assert np.isnan(frames[0, 0, 4, 6, 0])
    assert (data.origin, data.static_channels) == (None, ("solid", "distance"))
    for ask in lambda: data.frame(4), lambda: data.frame(0, 1), lambda: data.times(1):
        with pytest.raises(ScaleSplitError, match="and no"):
            ask()


@pytest.mark.parametrize("periodic", [(True, True, False), (False, False, True)])
def test_blockwise_distance_is_the_exact_one_capped(monkeypatch, periodic):
    monkeypatch.setattr(solids, "BLOCK_CELLS", 500)
    monkeypatch.setattr(solids, "EXACT_DISTANCE_CELLS", 0)
    monkeypatch.setattr(solids, "DISTANCE_CAP_CELLS", 4)
    grid = Grid.uniform(SHAPE, (1.0, 2.0, 1.0), periodic)
    data = from_arrays(FRAMES, fields=FIELDS, grid=grid, solid=building())
    exact = signed_distance(building(), grid.spacing, periodic)
    for region in blocks(SHAPE, 700):
        solid, distance = data.read_static(region)
        assert_array_equal(solid, building()[region])
        assert_allclose(distance, exact.clip(-4, 4)[region], atol=1e-6)


@pytest.mark.parametrize("suffix", [".h5", ".nc", ".pvd"])
def test_our_own_outputs_come_back(tmp_path, suffix):
    x, y, z = Grid.uniform(SHAPE, (1.0, 2.0, 0.5)).coordinates
    grid = Grid((x, y, tuple(np.square(z).tolist())), (False, True, False))
    fields, times = FIELDS[::-1], np.array([1.0, 2.0, 3.25, 4.0])
    static = np.stack([building(), 0.5 - building(), FRAMES[0, 0]]).astype(np.float32)
    names, path = ("solid", "distance", "roughness"), tmp_path / f"a{suffix}"
    with create_series(path, grid=grid, fields=fields, times=[times], static_channels=names) as out:
        out.write_static(static)
        for index, frame in enumerate(FRAMES):
            out.write(frame, index)
    data = open_dataset(path)
    assert (data.grid, data.fields) == (grid, fields)
    assert_array_equal(data.times(), times)
    assert_array_equal(all_frames(data), FRAMES)
    assert_array_equal(data.read_static(whole(SHAPE)), static)


@pytest.mark.parametrize("suffix", [".h5", ".nc"])
def test_threads_and_copies_read_many_files_through_few_handles(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(handles, "MAX_OPEN", 3)
    for index in range(12):
        path = tmp_path / f"{index}{suffix}"
        if suffix == ".nc":
            write_netcdf(path, centred_netcdf(index * FRAMES[:1], np.array([index])))
        else:
            write_hdf5(path, dict(zip("uvwp", index * FRAMES[0], strict=True)))
    data = open_dataset(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        frames = list(pool.map(data.frame, list(range(12)) * 2))
    assert_array_equal(frames, [index % 12 * FRAMES[0] for index in range(24)])
    assert sum(str(tmp_path) in file.path for file in psutil.Process().open_files()) <= 3
    assert_array_equal(pickle.loads(pickle.dumps(data)).frame(5), frames[5])
    del data
    gc.collect()
    assert not any(str(tmp_path) in file.path for file in psutil.Process().open_files())


def test_toml_as_windows_saves_it(tmp_path, monkeypatch):
    (tmp_path / "données").mkdir()
    np.save(tmp_path / "données" / "a.npy", FRAMES)
    np.save(tmp_path / "city.npy", building())
    lines = ["path = 'données\\a.npy'", "periodic = ['X', 'y']", "Spacing = 2", "step = 3"]
    lines += ["mask = 'city.npy'", "lag = 3", "vector = 'U=u,v,w'", "frames = ':4'"]
    lines += ["channels = ['u', 'v', 'w', 'p']"]
    (tmp_path / "a.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    monkeypatch.chdir(tmp_path / "données")
    origin = json.loads(json.dumps(open_dataset("../a.toml", lag=2).origin))
    monkeypatch.chdir("/")
    data = open_dataset(**origin)
    assert data.grid == Grid.uniform(SHAPE, (2.0, 2.0, 2.0), (True, True, False))
    assert data.pairs()[0] == (0, 0, 2, 6.0)
    assert_array_equal(data.read_static(whole(SHAPE))[0], building())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lagg = 2", "unknown reading option 'lagg'"),
        ("lag = 0", "lag = 0"),
        ("axes = 'xy'", "axes = 'xy'"),
        ("spacing = [1, 2]", "one number, or three"),
        ("step = nan", "step = nan"),
        ("periodic = xyz", "not valid TOML"),
        ("periodic = ''", "or write none"),
        ("dtype = 'object'", "NumPy number type"),
    ],
)
def test_mistakes_in_toml_are_named(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(ScaleSplitError, match=f"a.toml.*{cause}"):
        open_dataset(tmp_path / "a.toml")


def test_files_that_do_not_belong_together(tmp_path):
    with pytest.raises(ScaleSplitError, match="no data file"):
        open_dataset(tmp_path)
    with pytest.raises(ScaleSplitError, match="does not exist"):
        open_dataset(tmp_path / "a.h5")
    np.save(tmp_path / "f_1.npy", FRAMES[0])
    np.save(tmp_path / "f_2.npy", FRAMES[1, :, 1:])
    with pytest.raises(ScaleSplitError, match=r"f_2.npy.*19 points along x"):
        open_dataset(tmp_path)


def test_damage_inside_hdf5_is_named(tmp_path):
    path = write_well(tmp_path / "a.h5", FRAMES[None])
    (tmp_path / "cut.h5").write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ScaleSplitError, match=r"cut.h5 is truncated"):
        open_dataset(tmp_path / "cut.h5")
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("u", (9, 3, 4096, 4096, 4096), "f4", chunks=(1, 1, 8, 8, 8))
    with pytest.raises(ScaleSplitError, match=r"huge.h5.*absurd"):
        open_dataset(tmp_path / "huge.h5")
    with h5py.File(path, "w") as file:
        packed = file.create_dataset("u", data=FRAMES[:, :3], chunks=(1, 3, *SHAPE), compression=1)
        start = packed.id.get_chunk_info(1).byte_offset
    with path.open("r+b") as file:
        file.seek(start + 100)
        file.write(bytes(100))
    with pytest.raises(ScaleSplitError, match=r"a.h5 is truncated, corrupt"):
        all_frames(open_dataset(path))
