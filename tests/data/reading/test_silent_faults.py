"""Inputs that must be honoured or refused, and digits that must be kept."""

import json

import h5py
import numpy as np
import pytest
import xarray
from data.reading.flow_files import (
    COORDINATES,
    FRAMES,
    SHAPE,
    TIMES,
    all_frames,
    building,
    centred_netcdf,
    flow,
    write_netcdf,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from scalesplit.data.checks import require_trainable
from scalesplit.data.fields import Field
from scalesplit.data.opening import from_arrays, open_dataset
from scalesplit.data.storage.precision import restore_even
from scalesplit.data.writers.series import create_series
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import whole

FIELDS = (Field("velocity", 1), Field("pressure"))
GRID = Grid.uniform(SHAPE, 0.1)
MARK = {"scalesplit_prediction": json.dumps({"model": "a"})}


def in_memory(frames, **options):
    return from_arrays(frames, **{"fields": FIELDS, "grid": GRID} | options)


@pytest.mark.parametrize("lapse", [0, 100])
def test_a_pressure_far_from_zero_keeps_its_digits(tmp_path, lapse):
    frames = FRAMES.astype(np.float64)
    frames[:, 3] = 101325 + 0.02 * frames[:, 3] - lapse * np.arange(SHAPE[2])
    for data in (
        in_memory(frames),
        open_dataset(write_netcdf(tmp_path / "a.nc", centred_netcdf(frames))),
    ):
        assert data.dtype == data.read(0, np.s_[:2, :2, :2]).dtype == np.float64
        assert_array_equal(all_frames(data), frames)
        require_trainable(data, 10**6)


def test_packed_values_keep_their_digits_and_ordinary_ones_are_float32(tmp_path):
    counts = np.round(1000 * FRAMES[:, 3]).astype(np.int16)
    packing = {"p": {"scale_factor": 1e-5, "add_offset": 101325.0}}
    path = write_netcdf(tmp_path / "a.nc", {"p": ("time x y z", counts)}, attributes=packing)
    assert_allclose(all_frames(open_dataset(path))[:, 0] - 101325, 1e-5 * counts, atol=1e-9)
    for frames in FRAMES + np.float32(1e5), FRAMES.astype(np.float64) * np.pi:
        assert in_memory(frames).frame(0).dtype == np.float32


def test_epoch_times_keep_frames_apart(tmp_path):
    times = 1.7e9 + np.array([0, 10, 86400, 86410])
    data = open_dataset(write_netcdf(tmp_path / "a.nc", centred_netcdf(times=times)))
    assert_array_equal(data.times(), times)
    assert [pair.interval for pair in data.pairs()] == [10, 10]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(3e5, 9e6), st.floats(1.1, 20), st.integers(16, 200))
def test_utm_coordinates_in_float32_are_even_again(origin, step, count):
    true = origin + step * np.arange(count)
    restored = restore_even(true.astype(np.float32).astype(np.float64))
    assert np.ptp(np.diff(restored)) < 1e-2 * step
    assert_allclose(restored, true, rtol=0, atol=1)


def test_float32_utm_is_not_stretched_but_a_stretched_axis_is(tmp_path):
    y = (5.8e6 + 1.3 * np.arange(SHAPE[1])).astype(np.float32)
    x = (4e5 + np.cumsum(1.05 ** np.arange(SHAPE[0]))).astype(np.float32)
    grid = open_dataset(write_netcdf(tmp_path / "a.nc", centred_netcdf() | {"x": x, "y": y})).grid
    assert [grid.is_stretched(axis) for axis in range(3)] == [True, False, False]


def test_predictions_never_join_the_data_and_open_when_named(tmp_path):
    write_netcdf(tmp_path / "flow.nc", centred_netcdf())
    for name in "a.h5", "b.nc", "c.pvd":
        with create_series(tmp_path / name, grid=GRID, fields=FIELDS, times=[np.ones(1)]) as out:
            out.write(-FRAMES[0], 0)
    for name in "a.h5", "b.nc":
        with h5py.File(tmp_path / name, "r+") as file:
            file.attrs.update(MARK)
    ((key, text),) = MARK.items()
    for path in tmp_path / "c.pvd", *tmp_path.glob("c_frames/*"):
        marked = f"<VTKFile {key}='{text}' ".encode()
        path.write_bytes(path.read_bytes().replace(b"<VTKFile ", marked))
    for pattern in "", "*", "**/*":
        data = open_dataset(tmp_path / pattern)
        assert (data.prediction, data.trajectory_count) == (None, 1)
        assert_array_equal(all_frames(data), FRAMES)
    for name in "a.h5", "b.nc", "c.pvd":
        data = open_dataset(tmp_path / name)
        assert data.prediction == {"model": "a"}
        assert_array_equal(data.frame(0), -FRAMES[0])
    with pytest.raises(ScaleSplitError, match="only predictions"):
        open_dataset(tmp_path / "c_frames")


def test_masked_cells_are_solids_or_a_problem():
    masked = np.ma.masked_equal(np.where(building(), -999, FRAMES), -999)
    for frames in masked, list(masked), masked[:1]:
        data = in_memory(frames)
        assert_array_equal(data.read_static(whole(SHAPE))[0], building())
        assert_array_equal(data.frame(0), FRAMES[0] * ~building())
    masked[2, 0, 15, 1, 1] = np.ma.masked
    with pytest.raises(ScaleSplitError, match="Frame 2 has NaN"):
        require_trainable(in_memory(masked), 10**6)


def test_the_labels_of_xarray_count():
    labels = {"time": TIMES, "channel": list("uvwp"), **dict(zip("xyz", COORDINATES, strict=True))}
    array = xarray.DataArray(FRAMES, labels, list(labels))
    shuffled = array.isel(channel=[3, 2, 0, 1], y=slice(None, None, -1))
    data = in_memory(shuffled.transpose("z", "time", "y", "x", "channel"))
    assert_array_equal(all_frames(data), FRAMES)
    assert_array_equal(data.times(), TIMES)
    with pytest.raises(ScaleSplitError, match="x coordinates"):
        in_memory(array, grid=Grid.uniform(SHAPE))


@pytest.mark.parametrize(
    ("spellings", "periodic"),
    [
        (["none", "None", False, "false", [], (0, 0, 0)], (False, False, False)),
        (["xyz", "all", True, np.ones(3, bool)], (True, True, True)),
        (["zx", "X, Z", ["x", "z"], {"x", "z"}, (1, 0, 1), "true,false,true"], (True, False, True)),
    ],
)
def test_spellings_of_periodic(spellings, periodic):
    for spelling in spellings:
        assert Grid.uniform(SHAPE, periodic=spelling).periodic == periodic
        assert Grid(COORDINATES, spelling).periodic == periodic
        assert in_memory(FRAMES, periodic=spelling).grid.periodic == periodic


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: in_memory(FRAMES, fields=[Field("a")] * 4), "named 'a'"),
        (lambda: in_memory(FRAMES, fields=[Field("a", 1), Field("a_x")]), "named 'a_x'"),
        (lambda: in_memory(FRAMES, fields="uvwp"), "must list Fields"),
        (lambda: in_memory(FRAMES, grid=SHAPE), "must be a Grid"),
        (lambda: in_memory(FRAMES * 1j), "real numbers"),
        (lambda: in_memory([FRAMES[0], FRAMES[1, :2]]), "cannot be read"),
        (lambda: in_memory(FRAMES, solid=FRAMES[:, 0] > 0), "Solids that move"),
        (lambda: in_memory(FRAMES).frame(0.5), "no frame"),
        (lambda: in_memory(FRAMES).read(0, np.s_[0, :, :]), "three slices"),
        (lambda: open_dataset(FRAMES), "from_arrays"),
        (lambda: open_dataset("~nobody-here/a"), "does not exist"),
        (lambda: Field("u", 3), "rank"),
        (lambda: Grid.uniform((8, 8)), "one number or three"),
        (lambda: Grid.uniform(8, -1), "must increase"),
        (lambda: Grid.uniform(8, periodic=(0, 1)), "Name the periodic axes"),
        (lambda: Grid.uniform(8, periodic=(0, 1, 2)), "Name the periodic axes"),
    ],
)
def test_slips_get_a_clear_error(call, cause):
    with pytest.raises(ScaleSplitError, match=cause):
        call()


@pytest.mark.parametrize("one_file", [True, False])
def test_a_mask_that_moves_is_refused(tmp_path, one_file):
    masks = np.stack([np.roll(building(), int(index == 1), 0) for index in range(4)]).astype("i1")
    if one_file:
        write_netcdf(tmp_path / "a.nc", centred_netcdf() | {"solid": ("time x y z", masks)})
    for index in range(0 if one_file else 4):
        frame = centred_netcdf(FRAMES[[index]], TIMES[[index]])
        write_netcdf(tmp_path / f"{index}.nc", frame | {"solid": ("x y z", masks[index])})
    with pytest.raises(ScaleSplitError, match="'solid' changes from frame to frame"):
        require_trainable(open_dataset(tmp_path), 10**6)


@pytest.mark.parametrize("layout", ["two files", "one file", "a file a frame"])
def test_a_restart_between_the_old_times_replaces_what_follows(tmp_path, layout):
    times = np.array([0, 1, 2, 3, 4, 2.5, 3.5, 4.5])
    frames = np.stack([flow(0.1 * time) for time in times])
    cuts = {"two files": [5], "one file": [], "a file a frame": 8}[layout]
    for number, part in enumerate(np.split(np.arange(8), cuts)):
        write_netcdf(tmp_path / f"{number}.nc", centred_netcdf(frames[part], times[part]))
    data = open_dataset(tmp_path)
    assert data.times().tolist() == [0, 1, 2, 2.5, 3.5, 4.5]
    assert_array_equal(all_frames(data), frames[[0, 1, 2, 5, 6, 7]])


def test_runs_whose_times_alternate_are_refused(tmp_path):
    write_netcdf(tmp_path / "a.nc", centred_netcdf())
    write_netcdf(tmp_path / "b.nc", centred_netcdf(-FRAMES, TIMES + 0.05))
    with pytest.raises(ScaleSplitError, match="fall between"):
        open_dataset(tmp_path)
