import numpy as np
import pytest
import xarray
import zarr
from data.reading.flow_files import (
    COORDINATES,
    FRAMES,
    SHAPE,
    TIMES,
    VELOCITY,
    all_frames,
    building,
    centred_netcdf,
    flow,
    write_netcdf,
)
from numpy.testing import assert_allclose, assert_array_equal

from scalesplit.data.checks import require_trainable
from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import blocks, whole

X, Y, Z = COORDINATES


def on_faces(axis, shift=-0.05):
    """A velocity component at the cells' low faces, shaped (time, x, y, z)."""
    points = [line + shift * (other == axis) for other, line in enumerate(COORDINATES)]
    return np.stack([flow(time, points)[axis] for time in TIMES])


LOW = np.stack([on_faces(axis) for axis in range(3)], axis=1)
HIGH = np.stack([on_faces(axis, 0.05) for axis in range(3)], axis=1)
CENTRED = (LOW + HIGH) / 2


def stored(values):
    return values.transpose(0, 3, 2, 1)


def udales(velocity=LOW, x=slice(None)):
    return {
        **{"time": TIMES, "xt": X[x], "yt": Y, "zt": Z},
        **{"xm": X[x] - 0.05, "ym": Y - 0.05, "zm": Z - 0.05},
        "pres": ("time zt yt xt", stored(FRAMES[:, 3, x])),
        "u": ("time zt yt xm", stored(velocity[:, 0, x])),
        "v": ("time zt ym xt", stored(velocity[:, 1, x])),
        "w": ("time zm yt xt", stored(velocity[:, 2, x])),
    }


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF4"])
def test_plain_netcdf_and_its_truncation(tmp_path, kind):
    path = write_netcdf(tmp_path / "a.nc", centred_netcdf(), kind=kind, fill=-999.0)
    assert_array_equal(all_frames(open_dataset(path)), FRAMES)
    (tmp_path / "cut.nc").write_bytes(path.read_bytes()[:-4])
    with pytest.raises(ScaleSplitError, match=r"cut.nc is truncated"):
        open_dataset(tmp_path / "cut.nc")


def test_udales_tiles_are_joined_and_moved_to_centres(tmp_path):
    write_netcdf(tmp_path / "fielddump.000.000.101.nc", udales(x=slice(0, 8)))
    write_netcdf(tmp_path / "fielddump.001.000.101.nc", udales(x=slice(8, 20)))
    data = open_dataset(tmp_path)
    assert data.channels == (*VELOCITY, "pres")
    assert (data.grid.periodic, data.static_channels) == ((True, True, False), ())
    frames = all_frames(data)
    assert_allclose(frames[:, :3, ..., :-1], CENTRED[..., :-1], atol=1e-5)
    assert_array_equal(frames[:, 2, ..., -1], LOW[:, 2, ..., -1])
    for region in blocks(SHAPE, 300):
        assert_array_equal(data.read(1, region), frames[1][:, *region])


def test_udales_solids_come_from_its_list_or_from_still_air(tmp_path):
    solid = building()
    walls = np.stack([solid | np.roll(solid, 1, axis) for axis in range(3)])
    path = write_netcdf(tmp_path / "fielddump.101.nc", udales(np.where(walls, 1e-3, 1) * LOW))
    assert_array_equal(open_dataset(path).read_static(whole(SHAPE))[0], solid)
    solid[0, 0, 0] = True
    np.savetxt(tmp_path / "solid_c.txt", np.argwhere(solid) + 1, "%4d", header="position (i,j,k)")
    assert_array_equal(open_dataset(path).read_static(whole(SHAPE))[0], solid)
    (tmp_path / "solid_c.txt").write_text("# i j k\n1 1 1\n0 3 3\n")
    with pytest.raises(ScaleSplitError, match=r"solid_c.txt, line 3"):
        open_dataset(path).read_static(whole(SHAPE))


def palm(solid, fill):
    """PALM's w lies on the top faces, and its level 0 is the surface."""
    shifts = [(0, 1), (1, 1), (2, -1)]
    walls = [solid | np.roll(solid, shift, axis) for axis, shift in shifts]
    walls[2][..., -1] = False
    faces = [LOW[:, 0], LOW[:, 1], HIGH[:, 2], FRAMES[:, 3]]
    u, v, w, theta = (
        stored(np.pad(np.where(wall, fill, values), [(0, 0)] * 3 + [(1, 0)]))
        for wall, values in zip([*walls, solid], faces, strict=True)
    )
    return {
        **{"time": TIMES, "x": X, "y": Y, "xu": X - 0.05, "yv": Y - 0.05},
        **{"zu_3d": np.append(0, Z), "zw_3d": np.append(0, Z + 0.05)},
        "u": ("time zu_3d y xu", u),
        "v": ("time zu_3d yv x", v),
        "w": ("time zw_3d y x", w),
        "theta": ("time zu_3d y x", theta),
    }


@pytest.mark.parametrize("with_scalar", [True, False])
def test_palm_drops_level_zero_and_finds_buildings_in_fill_values(tmp_path, with_scalar):
    solid, variables = building(), palm(building(), -999999.0)
    # The ground beneath a building is filled too.
    variables["w"][1][:, 0][:, solid[..., 0].T] = -999999.0
    if not with_scalar:
        del variables["theta"]
    path = write_netcdf(tmp_path / "a_3d.000.nc", variables, kind="NETCDF3_64BIT", fill=-999999.0)
    data = open_dataset(path, periodic="xy")
    assert_array_equal(data.grid.coordinates[2], Z)
    assert_array_equal(data.read_static(whole(SHAPE))[0], solid)
    frame = data.frame(2)
    assert not frame[:, solid].any()
    assert_allclose(frame[:3, 11:, :, 1:], CENTRED[2, :, 11:, :, 1:], atol=1e-5)
    assert_allclose(frame[0, 2, 6, 3], LOW[2, 0, 2, 6, 3] / 2)
    require_trainable(data, 1000)


@pytest.mark.parametrize("in_3d", [True, False])
def test_palm_static_file_puts_buildings_on_the_terrain(tmp_path, in_3d):
    terrain = np.zeros(SHAPE[:2])
    terrain[:5] = 0.2
    heights = np.where(building()[..., 0], 0.7, -9999.0)
    static = {"zt": ("y x", terrain.T + 50), "buildings_2d": ("y x", heights.T)}
    if in_3d:
        levels = np.pad(building()[..., :8], [(0, 0), (0, 0), (1, 0)], mode="edge")
        static["buildings_3d"] = ("z y x", levels.T.astype(np.int8))
    write_netcdf(tmp_path / "a_static", static, fill=-9999.0)
    write_netcdf(tmp_path / "a_3d.000.nc", palm(building(), 0.0))
    expected = (terrain + heights.clip(0))[..., None] > Z
    assert_array_equal(open_dataset(tmp_path).read_static(whole(SHAPE))[0], expected)


def test_microhh_as_a_netcdf_file_for_each_variable_and_as_it_dumps(tmp_path):
    lines = {"x": X, "xh": X - 0.05, "y": Y, "yh": Y - 0.05, "z": Z, "zh": Z - 0.05}
    native = tmp_path / "native"
    native.mkdir()
    np.concatenate(list(lines.values())).tofile(native / "grid.0000000")
    (native / "case.ini").write_text("[grid]\nitot=20\njtot=16\nktot=12\n[time]\niotimeprec=-1\n")
    for axis, (name, dimensions) in enumerate(
        {"u": "z y xh", "v": "z yh x", "w": "zh y x"}.items()
    ):
        variables = {key: lines[key] for key in dimensions.split()}
        variables |= {"time": TIMES, name: (f"time {dimensions}", stored(LOW[:, axis]))}
        units = {"time": {"units": "seconds since start"}}
        write_netcdf(tmp_path / "converted" / f"{name}.nc", variables, attributes=units)
        for number, values in enumerate(stored(LOW[:, axis]), start=1):
            values.astype(np.float64).tofile(native / f"{name}.{number:07d}")
    for data in open_dataset(native), open_dataset(tmp_path / "converted"):
        assert_allclose(all_frames(data)[..., :-1], CENTRED[..., :-1], atol=1e-5)
        assert_allclose(data.times(), TIMES)
        assert_allclose(data.grid.coordinates[0], X)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("version", [2, 3])
def test_zarr_from_xarray_packed_and_with_a_decreasing_axis(tmp_path, version):
    values = np.where(building(), np.nan, FRAMES)
    variables = {name: (("time", *"xyz"), values[:, i]) for i, name in enumerate("uvwp")}
    dataset = xarray.Dataset(variables, {"time": TIMES, "x": X, "y": Y, "z": Z})
    packing = {"p": {"dtype": "int16", "scale_factor": 1e-3, "add_offset": 2, "_FillValue": -32768}}
    reverse = dataset.isel(y=slice(None, None, -1)).transpose("time", "y", "z", "x")
    reverse.to_zarr(tmp_path / "a.zarr", zarr_format=version, encoding=packing)
    data = open_dataset(tmp_path / "a.zarr")
    assert_allclose(all_frames(data), np.nan_to_num(values), atol=1e-3)
    assert_array_equal(data.read_static(whole(SHAPE))[0], building())


@pytest.mark.parametrize("kind", ["NETCDF3_64BIT", "NETCDF4"])
def test_named_components_in_another_order_and_times_in_minutes(tmp_path, kind):
    velocity = ("time", "component", *"xyz"), FRAMES[:, 2::-1]
    lines = {"time": ("time", TIMES, {"units": "minutes"}), "component": list("zyx")}
    xarray.Dataset({"U": velocity}, lines).to_netcdf(tmp_path / "a.nc", format=kind)
    data = open_dataset(tmp_path / "a.nc")
    assert data.channels == VELOCITY
    assert_array_equal(all_frames(data), FRAMES[:, :3])
    assert_allclose(data.times(), 60 * TIMES)


def test_a_zarr_header_without_its_chunks_is_refused(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(3, 4096, 4096, 4096), dtype="f4")
    with pytest.raises(ScaleSplitError, match=r"a.zarr.*absurd"):
        open_dataset(tmp_path / "a.zarr")


def test_a_decreasing_staggered_axis(tmp_path):
    variables = centred_netcdf() | {"z": Z[::-1], "zh": Z[::-1] + 0.05}
    variables["w"] = ("time zh y x", stored(HIGH[:, 2, ..., ::-1]))
    data = open_dataset(write_netcdf(tmp_path / "a.nc", variables), periodic="xyz")
    assert_allclose(all_frames(data)[:, 2], CENTRED[:, 2], atol=1e-5)


def test_files_that_count_time_from_their_own_dates(tmp_path):
    for hour in range(4):
        units = {"time": {"units": f"days since 2020-01-01 {hour:02d}:00:00"}}
        variables = centred_netcdf(FRAMES[hour : hour + 1], np.zeros(1))
        write_netcdf(tmp_path / f"{'dcba'[hour]}.nc", variables, attributes=units)
    data = open_dataset(tmp_path)
    assert_array_equal(data.times(), 3600 * np.arange(4))
    assert_array_equal(all_frames(data), FRAMES)


def test_a_restart_replaces_the_frames_it_repeats_and_a_new_run_does_not(tmp_path):
    write_netcdf(tmp_path / "a.nc", centred_netcdf(FRAMES[[0, 1, 0]], TIMES[:3]))
    write_netcdf(tmp_path / "b.nc", centred_netcdf(FRAMES[2:], TIMES[2:]))
    assert_array_equal(all_frames(open_dataset(tmp_path)), FRAMES)
    write_netcdf(tmp_path / "b.nc", centred_netcdf(-FRAMES))
    assert_array_equal(all_frames(open_dataset(tmp_path), 1), -FRAMES)


@pytest.mark.parametrize("ones_are_solid", [True, False])
def test_the_flow_shows_what_a_mask_marks(tmp_path, ones_are_solid):
    mask = {"mask": ("z y x", (building() == ones_are_solid).T.astype(np.int8))}
    path = write_netcdf(tmp_path / "a.nc", centred_netcdf(FRAMES * ~building()) | mask)
    assert_array_equal(open_dataset(path).read_static(whole(SHAPE))[0], building())
    path = write_netcdf(tmp_path / "b.nc", centred_netcdf() | mask)
    with pytest.raises(ScaleSplitError, match="--mask-marks"):
        open_dataset(path).read_static(whole(SHAPE))
    data = open_dataset(path, mask_marks="solid" if ones_are_solid else "fluid")
    assert_array_equal(data.read_static(whole(SHAPE))[0], building())


def test_2d_series_are_refused(tmp_path):
    path = write_netcdf(tmp_path / "a.nc", {"u": ("time y x", np.ones((9, 8, 8)))})
    with pytest.raises(ScaleSplitError, match=r"a.nc.*2D"):
        open_dataset(path)
