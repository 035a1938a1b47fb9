"""Folders as users keep them: side files, a folder a frame, odd numbering, spin-up."""

import numpy as np
import pytest
from data.reading.flow_files import (
    COORDINATES,
    FRAMES,
    SHAPE,
    TIMES,
    all_frames,
    building,
    centred_netcdf,
    save,
    write_hdf5,
    write_netcdf,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from scalesplit.data.checks import examine, require_trainable
from scalesplit.data.opening import open_dataset
from scalesplit.data.readers.numbering import number_names
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import whole

VELOCITY = FRAMES[:, :3]
UNEVEN = np.array([1.0, 2.0, 3.2, 4.0])
STRETCHED = [COORDINATES[0], COORDINATES[1], COORDINATES[2] + 0.05 * COORDINATES[2] ** 2]


@pytest.mark.parametrize(
    "names",
    [
        ["Re100.0", "Re100.5", "Re100.10", "Re100.15"],
        ["t0.05", "t0.1", "t0.15", "t0.2"],
        ["t0.0", "t0.25", "t0.5", "t0.75"],
        ["t0.50", "t0.75", "t1.00", "t10.00"],
        ["a_2020-01-31_22-00", "a_2020-01-31_23-00", "a_2020-02-01_00-00", "a_2020-02-01_01-00"],
        ["20200131T2350", "20200131T2355", "20200201T0000"],
        ["u_9e-01", "u_1e+00", "u_1.1e+00"],
    ],
)
def test_names_are_put_in_order(names):
    numbers = [number_names(sorted(names))[name].number for name in names]
    assert np.all(np.diff(numbers) > 0)


@given(st.sets(st.integers(0, 999), min_size=2), st.sampled_from(["a{}", "n64_{}_v2", "{:05d}"]))
def test_any_counter_is_found(counters, pattern):
    found = number_names([pattern.format(counter) for counter in counters])
    assert all(found[pattern.format(counter)].number == counter for counter in counters)


@pytest.mark.parametrize("count", [3, 4])
def test_digits_after_a_velocitys_name_may_count_frames(tmp_path, count):
    arrays = {f"{name}{i}": FRAMES[i, c] for i in range(count) for c, name in enumerate("uvwp")}
    for name, values in arrays.items():
        save(tmp_path / "scalars" / f"{name}.npy", values)
    assert_array_equal(all_frames(open_dataset(tmp_path / "scalars")), FRAMES[:count])
    vectors = {f"u{index + count}": frame for index, frame in enumerate(VELOCITY)}
    assert_array_equal(all_frames(open_dataset(write_hdf5(tmp_path / "a.h5", vectors))), VELOCITY)


@pytest.mark.parametrize("layout", ["lines", "meshes", "one file"])
def test_coordinates_and_times_beside_the_frames(tmp_path, layout):
    for index, frame in enumerate(VELOCITY):
        save(tmp_path / f"u_{8 + index}.npy", frame.transpose(0, 3, 2, 1))
    lines = np.meshgrid(*STRETCHED) if layout == "meshes" else STRETCHED
    arrays = dict(zip("xyzt", [*lines, UNEVEN], strict=True))
    if layout == "one file":
        write_hdf5(tmp_path / "grid.h5", arrays)
    else:
        for name, values in arrays.items():
            save(tmp_path / f"{name}.npy", values)
    data = open_dataset(tmp_path)
    assert_array_equal(all_frames(data), VELOCITY)
    assert_array_equal(data.grid.coordinates[2], STRETCHED[2])
    assert_array_equal(data.times(), UNEVEN)


def test_side_files_serve_raw_binary_and_all_runs_below_them(tmp_path):
    np.savez(tmp_path / "grid.npz", **dict(zip("xyz", STRETCHED, strict=True)))
    save(tmp_path / "times.npy", UNEVEN)
    save(tmp_path / "solid.npy", building())
    for run in 1, 2:
        (tmp_path / f"run{run}").mkdir()
        for index, frame in enumerate(VELOCITY):
            (run * frame).tofile(tmp_path / f"run{run}" / f"u{index:03d}.raw")
    data = open_dataset(tmp_path, shape=SHAPE, dtype="f4", axes="cxyz")
    assert_array_equal(all_frames(data, 1), 2 * VELOCITY)
    assert_array_equal(data.times(1), UNEVEN)
    assert_array_equal(data.grid.coordinates[2], STRETCHED[2])
    assert_array_equal(data.read_static(whole(SHAPE), 1)[0], building())


def test_side_files_that_do_not_fit_are_named(tmp_path):
    save(tmp_path / "velocity.npy", VELOCITY)
    save(tmp_path / "t.npy", UNEVEN[:3])
    with pytest.raises(ScaleSplitError, match=r"t.npy holds 3 times for 4 frames"):
        open_dataset(tmp_path)
    save(tmp_path / "t.npy", UNEVEN)
    assert_array_equal(open_dataset(tmp_path).times(), UNEVEN)
    save(tmp_path / "z.npy", STRETCHED[2])
    with pytest.raises(ScaleSplitError, match="coordinates for z alone"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(("pattern", "trajectories"), [("{}", 2), ("step_{}", 2), ("run{}", 8)])
def test_numbered_folders_of_one_frame(tmp_path, pattern, trajectories):
    for scale, case in enumerate("ab", start=1):
        for index, frame in enumerate(FRAMES):
            folder = tmp_path / case / pattern.format(8 + index)
            save(folder / "U.npy", scale * frame[:3])
            save(folder / "p.npy", scale * frame[3])
    data = open_dataset(tmp_path)
    assert data.trajectory_count == trajectories
    assert_array_equal(all_frames(data, -1), 2 * (FRAMES if trajectories == 2 else FRAMES[3:]))


def test_the_suggested_frames_leave_out_a_start_from_rest_and_a_cut_end(tmp_path):
    frames = np.concatenate([0 * FRAMES[:1], FRAMES, np.nan * FRAMES[:1]])
    path = write_netcdf(tmp_path / "a.nc", centred_netcdf(frames, 0.1 * np.arange(6)))
    with pytest.raises(ScaleSplitError, match="--frames 1:5 keeps"):
        require_trainable(open_dataset(path), 10**6)
    data = open_dataset(**open_dataset(path, frames="1:-1").origin)
    assert examine(data, 10**6).findings == []
    assert_array_equal(all_frames(data), FRAMES)
    assert_array_equal(data.times(), TIMES)
    for frames, cause in ("9:", "keeps none of the 6"), (3, "START:STOP"):
        with pytest.raises(ScaleSplitError, match=cause):
            open_dataset(path, frames=frames)


@pytest.mark.parametrize("times", [[0, 0, 0, 0], [0, 0, 1, 1], [0, 1, np.nan, np.nan]])
def test_the_step_replaces_unusable_times(tmp_path, times):
    path = write_netcdf(tmp_path / "a.nc", centred_netcdf(times=np.array(times, dtype=float)))
    with pytest.raises(ScaleSplitError, match="--step"):
        open_dataset(path)
    data = open_dataset(path, step=0.5)
    assert_array_equal(all_frames(data), FRAMES)
    assert_array_equal(data.times(), [0, 0.5, 1, 1.5])


def test_the_spacing_replaces_unusable_coordinates(tmp_path):
    path = write_netcdf(tmp_path / "a.nc", centred_netcdf() | {"y": np.zeros(SHAPE[1])})
    with pytest.raises(ScaleSplitError, match="--spacing"):
        open_dataset(path)
    assert_allclose(open_dataset(path, spacing=2).grid.spacing, 2)


def test_one_time_in_an_attribute_is_not_that_of_several_frames(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", {"velocity": VELOCITY}, {"/": {"time": 7.0}})
    assert_array_equal(all_frames(open_dataset(path)), VELOCITY)
