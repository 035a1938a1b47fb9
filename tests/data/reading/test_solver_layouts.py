"""Files as solvers really leave them: other dimensions, metadata, halos, names and side outputs."""

import gzip
import os

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import xarray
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
    save,
    write_hdf5,
    write_netcdf,
)
from data.reading.test_netcdf_and_zarr import CENTRED, HIGH, LOW, palm, stored, udales
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from scalesplit.data.checks import require_trainable
from scalesplit.data.fields import Field
from scalesplit.data.inference import seams
from scalesplit.data.naming import find_fields
from scalesplit.data.opening import open_dataset
from scalesplit.data.readers.contents import Variable
from scalesplit.data.readers.numbering import number_names
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import whole

X, Y, Z = COORDINATES
# Each component on all its faces, of which there is one more than there are cells.
FACES = [np.concatenate([LOW[:, a], HIGH[:, a].take([-1], a + 1)], a + 1) for a in range(3)]


def solids_of(data):
    return data.read_static(whole(data.shape))[0]


def told(data):
    return " ".join(data.note.told)


@pytest.mark.parametrize("with_coordinates", [True, False])
@pytest.mark.parametrize("faces", ["low", "all", "inner"])
def test_faces_are_known_whatever_their_names(tmp_path, faces, with_coordinates):
    kept = {"low": np.s_[:-1], "all": np.s_[:], "inner": np.s_[1:-1]}[faces]
    variables = {"time": TIMES}
    for axis, (name, line) in enumerate(zip("uvw", COORDINATES, strict=True)):
        dimensions = "time z y x".replace(" " + "xyz"[axis], f" edge{name}")
        variables[name] = dimensions, stored(FACES[axis][:, *[np.s_[:]] * axis, kept])
        if with_coordinates:
            variables |= {
                "xyz"[axis]: line,
                f"edge{name}": np.append(line - 0.05, line[-1] + 0.05)[kept],
            }
    variables["p"] = "time z y x", stored(FRAMES[:, 3])
    frames = all_frames(open_dataset(write_netcdf(tmp_path / "a.nc", variables), periodic="none"))
    assert_allclose(frames[:, :3, 1:-1, 1:-1, 1:-1], CENTRED[..., 1:-1, 1:-1, 1:-1], atol=1e-5)


@pytest.mark.parametrize("layout", ["hdf5", "npy", "netcdf"])
def test_faces_are_known_from_shapes_or_from_the_other_files(tmp_path, layout):
    if layout == "hdf5":
        write_hdf5(
            tmp_path / "a.h5", dict(zip("uvw", map(stored, FACES), strict=True)) | {"t": TIMES}
        )
    for axis, name in enumerate("uvw"):
        lines = {"time": TIMES, "x": X, "y": Y, "z": Z, "xyz"[axis]: COORDINATES[axis] + 0.05}
        if layout == "netcdf":
            write_netcdf(tmp_path / f"{name}.nc", lines | {name: ("time x y z", HIGH[:, axis])})
        for index in range(4 * (layout == "npy")):
            save(tmp_path / f"{name}_{index}.npy", FACES[axis][index])
    assert_allclose(all_frames(open_dataset(tmp_path)), CENTRED, atol=1e-5)


def test_wrf_gives_its_spacing_heights_and_times_and_names_the_rest(tmp_path):
    space = "Time bottom_top south_north west_east"
    names = dict(zip("UVW", space.split()[:0:-1], strict=True))
    variables = {
        name: (space.replace(faces, f"{faces}_stag"), stored(values))
        for (name, faces), values in zip(names.items(), FACES, strict=True)
    }
    variables["PHB"] = (
        variables["W"][0],
        0 * variables["W"][1] + 98.1 * np.arange(13)[:, None, None],
    )
    variables["TSLB"] = "Time soil_layers_stag south_north west_east", np.ones((4, 4, 16, 20))
    variables["XTIME"] = "Time", np.arange(4.0)
    units = {"XTIME": {"units": "minutes since 2020-01-01_00:00:00"}}
    for name in "wrfout_d01_2020-01-01_00_00_00", "wrfinput_d01":
        with netCDF4.Dataset(
            write_netcdf(tmp_path / name, variables, attributes=units), "a"
        ) as file:
            file.DX, file.DY = 30.0, 20.0
    data = open_dataset(tmp_path)
    assert_allclose(all_frames(data)[:, :3], CENTRED, atol=1e-5)
    assert_allclose(data.grid.spacing, (30, 20, 10), rtol=1e-5)
    assert (data.trajectory_count, data.times()[1]) == (1, 60)
    assert "'TSLB'" in told(data)


def test_what_does_not_fit_is_named_and_spoils_nothing(tmp_path):
    extra = {"soil": ("time z_soil y x", np.ones((4, 3, 16, 20)))}
    extra |= {"mean_u": ("time_avg z y x", np.ones((2, *SHAPE[::-1])))}
    arrays = {"velocity": FRAMES[:, :3], "t": TIMES, "spectra": np.ones((4, 30, 30, 5))}
    arrays |= {"modes": 1j * FRAMES[:, 0], "probes": np.ones((4, 7, 2))}
    for path, names in (
        (write_netcdf(tmp_path / "a.nc", extra | centred_netcdf()), extra),
        (write_hdf5(tmp_path / "a.h5", arrays), list(arrays)[2:]),
    ):
        data = open_dataset(path)
        assert_array_equal(all_frames(data)[:, :3], FRAMES[:, :3])
        assert all(f"'{name}'" in told(data) for name in names)
    assert open_dataset(tmp_path / "a.nc", fields="soil").shape == (20, 16, 3)


def test_a_flow_that_lost_its_velocity_is_a_problem(tmp_path):
    for index, frame in enumerate(FRAMES):
        save(tmp_path / f"p_{index}.npy", frame[3])
    for index in 0, 2:
        save(tmp_path / f"u_{index}.npy", FRAMES[index, :3])
    with pytest.raises(ScaleSplitError, match="no velocity: 'u' is left out"):
        require_trainable(open_dataset(tmp_path), 10**6)
    require_trainable(open_dataset(tmp_path, fields="p"), 10**6)
    assert_array_equal(all_frames(open_dataset(tmp_path, fields="velocity")), FRAMES[::2, :3])


def test_a_mesh_gives_the_order_of_a_cube_and_a_curved_one_is_refused(tmp_path):
    y, z, x = np.meshgrid(Y[:12] ** 2, Z, X[:12], indexing="ij")
    data = open_dataset(write_hdf5(tmp_path / "a.h5", {"X": x, "Y": y, "Z": z, "rho": x + 2 * z}))
    assert_allclose(data.frame(0)[0, :, 5, 0], X[:12] + 2 * Z[0])
    assert_array_equal(data.geometry.coordinates[1], Y[:12] ** 2)
    with pytest.raises(ScaleSplitError, match="curved"):
        open_dataset(write_hdf5(tmp_path / "b.h5", {"X": x + y, "Y": y, "Z": z, "rho": x}))


def test_edges_and_stored_spacings_give_the_grid(tmp_path):
    edges = {a: np.append(0, line + 0.05) for a, line in zip("xyz", COORDINATES, strict=True)}
    np.savez(tmp_path / "a.npz", p=FRAMES[0, 3].T, **edges)
    np.savez(tmp_path / "b.npz", p=FRAMES[0, 3], dx=0.1, dy=0.1, dz=0.1)
    for name in "a.npz", "b.npz":
        for found, line in zip(
            open_dataset(tmp_path / name).grid.coordinates, COORDINATES, strict=True
        ):
            assert_allclose(found, line)


@pytest.mark.parametrize(
    "attributes",
    [
        {"_Unsigned": "true", "scale_factor": 1e-3, "add_offset": -3.0},
        {
            "_Unsigned": "true",
            "valid_range": np.array([5, -200], "i2"),
            "missing_value": np.int16(77),
        },
        {"valid_min": np.int16(-99), "scale_factor": -0.5},
        {"valid_max": np.int16(99)},
        {"scale_factor": 1e-3},
        {},
    ],
)
def test_values_are_decoded_as_the_netcdf_library_does(tmp_path, attributes):
    counts = np.random.default_rng(0).integers(-(2**15), 2**15, (2, *SHAPE)).astype("i2")
    # The signed default fill value lies in the middle of the unsigned range, where it is a value.
    counts[counts == -32767] = 0
    counts[0, 0, 0, :2] = 77, 0 if "_Unsigned" in attributes else -32767
    path = write_netcdf(
        tmp_path / "a.nc", {"p": ("time x y z", counts)}, attributes={"p": attributes}
    )
    with netCDF4.Dataset(path) as file:
        expected = file["p"][:].astype(float).filled(np.nan)
    assert_allclose(
        all_frames(open_dataset(path, mask="none"))[:, 0], expected, rtol=1e-6, atol=1e-9
    )


@pytest.mark.parametrize(
    ("unit", "seconds"),
    [
        ("Hours since 2020-1-1", 3600),
        ("ms", 1e-3),
        ("mins", 60),
        ("d", 86400),
        ("s since start", 1),
        ("1", 1),
    ],
)
def test_units_become_metres_and_seconds(tmp_path, unit, seconds):
    units = {"time": unit, "x": "km", "y": "Feet", "z": "m", "u": "cm s-1", "v": "m/s", "p": "hPa"}
    attributes = {name: {"units": text} for name, text in units.items()}
    data = open_dataset(write_netcdf(tmp_path / "a.nc", centred_netcdf(), attributes=attributes))
    assert_allclose(data.times(), seconds * TIMES)
    assert_allclose(data.grid.spacing, (100, 0.03048, 0.1))
    assert_allclose(data.frame(0), FRAMES[0] * np.reshape([0.01, 1, 1, 1], (4, 1, 1, 1)), rtol=1e-6)


@pytest.mark.parametrize("w_points", ["up", "down"])
def test_a_depth_becomes_a_height(tmp_path, w_points):
    frames = FRAMES[..., ::-1].copy()
    frames[:, 2] *= 1 if w_points == "up" else -1
    attributes = {"z": {"positive": "down"}, "w": {"standard_name": f"{w_points}ward_velocity"}}
    data = open_dataset(
        write_netcdf(tmp_path / "a.nc", centred_netcdf(frames), attributes=attributes)
    )
    assert_array_equal(all_frames(data), FRAMES)
    assert_array_equal(data.grid.coordinates[2], -Z[::-1])


@pytest.mark.parametrize(("axis", "unit"), [("x", "degrees_east"), ("z", "hPa")])
def test_coordinates_that_are_no_lengths_ask_for_a_spacing(tmp_path, axis, unit):
    path = write_netcdf(tmp_path / "a.nc", centred_netcdf(), attributes={axis: {"units": unit}})
    with pytest.raises(ScaleSplitError, match=f"in {unit}.*--spacing"):
        _ = open_dataset(path).grid
    assert_allclose(open_dataset(path, spacing=5).grid.spacing, 5)


def write_dedalus_set(path, labels, values):
    with h5py.File(write_hdf5(path, {"scales/sim_time": TIMES, "tasks/u": values}), "r+") as file:
        for scale, label in zip(list(file["tasks/u"].dims)[-3:], labels, strict=True):
            scale.label = label


def test_dedalus_labels_its_axes_and_has_other_handlers(tmp_path):
    turned = FRAMES[:, [0, 2, 1]].transpose(0, 1, 2, 4, 3)
    write_dedalus_set(tmp_path / "snapshots" / "snapshots_s1.h5", "xzy", turned)
    write_dedalus_set(tmp_path / "checkpoints" / "checkpoints_s1.h5", "xzy", -turned)
    write_dedalus_set(tmp_path / "scalars" / "scalars_s1.h5", "xzy", np.ones((4, 1, 1, 1)))
    data = open_dataset(tmp_path)
    assert (data.trajectory_count, data.channels) == (1, VELOCITY)
    assert_array_equal(all_frames(data), FRAMES[:, :3])
    for cause, labels, factor in ("spherical", ["phi", "theta", "r"], 1), ("complex", "xyz", 1j):
        write_dedalus_set(tmp_path / f"{cause}.h5", labels, factor * turned)
        with pytest.raises(ScaleSplitError, match=f"h5 .*{cause}"):
            open_dataset(tmp_path / f"{cause}.h5")


def test_pbdl_orders_its_boundaries_and_jhtdb_staggers_w(tmp_path):
    about = {"Boundary Conditions": ["wall"] * 2 + ["periodic"] * 4}
    about["Boundary Conditions Order"] = [
        f"{a} {s}" for a in "zyx" for s in ("negative", "positive")
    ]
    path = write_hdf5(tmp_path / "a.h5", {"sims/sim0": FRAMES[:, :3]}, {"sims": about})
    assert open_dataset(path).grid.periodic == (True, True, False)
    velocity = np.stack([*FRAMES[0, :2], HIGH[0, 2]]).T
    arrays = {"velocity_0001": velocity, "xcoor": X, "ycoor": Y, "zcoor_uv": Z, "zcoor_w": Z + 0.05}
    data = open_dataset(write_hdf5(tmp_path / "b.h5", arrays))
    assert_allclose(data.frame(0), [*FRAMES[0, :2], CENTRED[0, 2]], atol=1e-5)
    assert_array_equal(data.grid.coordinates[2], Z)


def test_microhh_takes_the_case_that_ran_and_adds_its_translation(tmp_path):
    np.concatenate([line + shift for line in COORDINATES for shift in (0, -0.05)]).tofile(
        tmp_path / "grid.0000000"
    )
    for axis, name in enumerate("uvw"):
        for number, values in zip((0, 10, 20, 25), stored(LOW[:, axis]), strict=True):
            values.astype(np.float64).tofile(tmp_path / f"{name}.{number:07d}")
    grid = "[dump]\nswdump=1\nsampletime=10\n[grid]\nitot=20\njtot=16\nktot=12\n"
    (tmp_path / "ran.ini").write_text(grid + "utrans=-7.5 # m/s")
    (tmp_path / "a.ini").write_text(grid.replace("=20", "=64"))
    data = open_dataset(tmp_path, periodic="xy")
    assert_allclose(all_frames(data)[:, 0], CENTRED[:3, 0] - 7.5, atol=1e-5)
    (tmp_path / "b.ini").write_text(grid)
    with pytest.raises(ScaleSplitError, match=r"b.ini, ran.ini"):
        open_dataset(tmp_path)
    (tmp_path / "ran.out").touch()
    assert open_dataset(tmp_path).frame(0)[0].mean() == pytest.approx(-7.5, abs=0.1)


def test_palm_gives_a_building_on_a_slope_one_roof(tmp_path):
    plan = building()[..., 0].T
    static = {"zt": ("y x", 0 * plan + 0.04 * np.arange(20)), "buildings_2d": ("y x", 0.4 * plan)}
    static["building_id"] = "y x", np.where(plan, 7.0, -9999)
    write_netcdf(tmp_path / "a_static", static, fill=-9999.0)
    write_netcdf(tmp_path / "a_3d.000.nc", palm(building(), 0.0))
    # Its highest ground is 0.32, which fills three cells.
    assert solids_of(open_dataset(tmp_path)).sum(axis=2)[3:9, 6].tolist() == [7] * 6


def test_a_height_map_is_placed_by_its_coordinates(tmp_path):
    data = write_netcdf(tmp_path / "a.nc", centred_netcdf())
    heights = xarray.DataArray(0.1 * building().sum(axis=2), {"x": X, "y": Y}, name="height")
    fine = heights.reindex(x=np.arange(-1, 3, 0.05) + 0.025, method="nearest")
    for number, (given_map, expected) in enumerate(
        [
            (heights.isel(y=np.s_[::-1]).T, building()),
            (heights.assign_coords(x=X + 0.3), np.roll(building(), 3, axis=0)),
            (heights.assign_coords(x=X + 4e5), "outside the grid"),
            (fine, building()),
            (
                xarray.DataArray(building()[::-1], {"x": X[::-1], "y": Y, "z": Z}, name="a").astype(
                    "i1"
                ),
                building(),
            ),
            (heights + 0.2, "another datum"),
            (heights * 2, "under the grid's lid"),
            (fine.assign_coords(x=fine.x + 50), "outside the grid"),
        ]
    ):
        given_map.to_netcdf(mask := tmp_path / f"map{number}.nc")
        if isinstance(expected, str):
            with pytest.raises(ScaleSplitError, match=expected):
                solids_of(open_dataset(data, mask=mask))
        else:
            assert_array_equal(
                solids_of(open_dataset(data, mask=mask, mask_marks="solid")), expected
            )


@pytest.mark.parametrize("slip", [False, True])
def test_walls_that_are_zero_to_rounding_are_no_seam(tmp_path, slip):
    heights = np.linspace(0, 1, SHAPE[2])
    frames = FRAMES[:, :3].astype(np.float64)
    frames[:, 2 * slip :] *= np.sin(np.pi * heights) * (1 if slip else np.cos(np.pi * heights))
    frames += 1e-16 * np.random.default_rng(0).normal(size=frames.shape)
    data = open_dataset(save(tmp_path / "a.npy", frames), axes="xyz")
    assert (data.shape, data.grid.periodic) == (SHAPE, (True, True, False))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 999), st.floats(0.6, 4), st.sampled_from(["periodic", "cut", "channel"]))
def test_a_seam_is_judged_rightly_at_any_smoothness(seed, width, kind):
    noise = np.random.default_rng(seed).normal(size=(3, 48, 32, 32))
    values = gaussian_filter(noise, (0, width, width, width), mode="wrap")
    values = values if kind == "periodic" else values[:, :32]
    if kind == "channel":
        values[0] += (
            3
            * values.std()
            * np.log(np.minimum(np.arange(32), np.arange(32)[::-1]) + 0.5)[:, None, None]
        )
    found = seams.is_periodic([lambda region: values[:, *region]], values.shape[1:], 0)
    assert found is (kind == "periodic")


def test_a_rough_scalar_that_lacks_one_plane_does_not_pass_for_periodic():
    def judged(values):
        return seams.is_periodic([lambda region: values[:, *region]], values.shape[1:], 0)

    for seed in range(60):
        noise = np.random.default_rng(seed).normal(size=(1, 16, 32, 32))
        values = gaussian_filter(noise, (0, 1, 1, 1), mode="wrap")
        assert judged(values)
        assert not judged(values[:, :-1])


def test_a_coarse_wave_that_is_steepest_at_the_seam_is_periodic(tmp_path):
    x, y, z = np.meshgrid(
        *((np.arange(n) + 0.5) * 2 * np.pi / n for n in (8, 10, 12)), indexing="ij"
    )
    np.savez(tmp_path / "a.npz", a=np.sin(2 * x) + np.sin(y), b=np.sin(y) - 2 * np.sin(2 * z))
    assert open_dataset(tmp_path / "a.npz").grid.periodic == (True, True, True)


@pytest.mark.parametrize("width", [1, 3])
def test_halos_are_left_out_or_asked_for(tmp_path, width):
    closed = np.pad(FRAMES * np.linspace(1, 3, 12), [(0, 0)] * 4 + [(width, width)])
    frames = np.pad(closed, [(0, 0)] * 2 + [(width, width)] * 2 + [(0, 0)], mode="wrap")
    lines = {
        a: 0.1 * (np.arange(n) - width + 0.5) for a, n in zip("xyz", frames.shape[2:], strict=True)
    }
    path = write_netcdf(tmp_path / "a.nc", centred_netcdf(frames) | lines)
    bare = save(tmp_path / "a.npy", frames[:, :3])
    with pytest.raises(ScaleSplitError, match="along z; add --halo"):
        _ = open_dataset(bare, axes="xyz").grid
    for data in open_dataset(path), open_dataset(bare, axes="xyz", halo=width):
        assert data.grid.periodic == (True, True, False)
        assert_allclose(all_frames(data)[:, :3], closed[:, :3, ..., width:-width], rtol=1e-6)
    assert_allclose(open_dataset(path).grid.coordinates[0], X)


def test_samples_of_a_2d_flow_are_no_volume(tmp_path):
    samples = np.stack([[flow(time, seed=seed)[3, ..., 0] for time in TIMES] for seed in range(12)])
    np.savez(tmp_path / "a.npz", a=samples.transpose(1, 2, 3, 0), t=TIMES)
    with pytest.raises(ScaleSplitError, match="12 samples of a 2D flow"):
        _ = open_dataset(tmp_path / "a.npz").grid


@pytest.mark.parametrize(
    ("names", "vector"),
    [
        ("VX1 VX2 VX3", "velocity"),
        ("ux1 uy1 uz1", "velocity"),
        ("UVEL VVEL WVEL", "velocity"),
        ("uinterp vinterp winterp", "velocity"),
        ("uo vo wo", "velocity"),
        ("x_velocity y_velocity z_velocity", "velocity"),
        ("Bx1 Bx2 Bx3", "magnetic_field"),
        ("Bcc1 Bcc2 Bcc3", "magnetic_field"),
        ("xmom ymom zmom", "mom"),
        ("flux_x flux_y flux_z", "flux"),
        ("uu uv uw", None),
        ("Sxx Sxy Sxz", None),
        ("tr1 tr2 tr3", None),
    ],
)
def test_components_as_solvers_name_them(names, vector):
    variables = [Variable(name, np.ones((2, 2, 2)), "xyz") for name in names.split()[::-1]]
    fields = find_fields(variables, {})
    if vector is None:
        assert set(fields) == set(map(Field, names.split()))
    else:
        assert [name for name, _ in fields[Field(vector, 1)]] == names.split()


@pytest.mark.parametrize("count", [1, 2, 12])
@pytest.mark.parametrize(
    ("pattern", "labels"),
    [
        ("{}.{:04d}", "vx1 vx2 vx3 tr1 tr2 rho"),
        ("{}_id{:03d}", "UX_ms-1 YH2 YH2O YH2O2 YH YC2H2 YC2H4 RHO_kgm-3"),
        ("{}_n64_t{}", "u1 u2 u3 p"),
        ("{}{:03d}", "ux uy uz pp"),
        ("{}-{:09d}", "u rho"),
    ],
)
def test_series_as_solvers_name_them(pattern, labels, count):
    expected = {pattern.format(a, n): (a, n) for a in labels.split() for n in range(1, count + 1)}
    assert number_names(list(expected)) == expected


def test_runs_and_pieces_are_not_taken_for_fields(tmp_path):
    for pattern in "run{}_{:03d}", "T_{1:03d}_p{0}":
        for part, index in np.ndindex(2, 4):
            save(tmp_path / pattern[0] / f"{pattern.format(part, index)}.npy", FRAMES[index, part])
        with pytest.raises(ScaleSplitError, match="both hold"):
            open_dataset(tmp_path / pattern[0])


@pytest.mark.parametrize(
    "other",
    [
        "fielddump_av_N02.001",
        "tdump.001",
        "treedump.001",
        "u.xy",
        "a_masked_M01",
        "restart",
        "plane",
    ],
)
def test_other_output_never_joins_the_frames(tmp_path, other):
    write_netcdf(tmp_path / "fielddump.001.nc", udales())
    extra = xarray.open_dataset(write_netcdf(tmp_path / "extra", udales(-LOW))).load()
    part = {"restart": {"time": [1]}, "plane": {"zt": [2], "zm": [2]}}.get(other, {"time": [1, 3]})
    extra.isel(part).to_netcdf(tmp_path / f"{other}.nc")
    for path in tmp_path, tmp_path / "*.nc":
        data = open_dataset(path)
        assert data.trajectory_count == 1
        assert_allclose(all_frames(data)[:, :2], CENTRED[:, :2], atol=1e-5)
        assert f"{other}.nc" in told(data)


def test_sound_files_in_other_formats_are_named(tmp_path):
    for name in "MATLAB", "gzip", "Athena", "Tecplot":
        (tmp_path / name).mkdir()
    scipy.io.savemat(tmp_path / "MATLAB" / "a.mat", {"p": FRAMES[0, 0]})
    (tmp_path / "gzip" / "a.nc.gz").write_bytes(gzip.compress(b"CDF"))
    write_hdf5(tmp_path / "Athena" / "a.athdf", {"prim": FRAMES}, {"/": {"MeshBlockSize": 8}})
    (tmp_path / "Tecplot" / "a.plt").write_bytes(b"#!TDV112" + bytes(99))
    for folder in tmp_path.iterdir():
        with pytest.raises(ScaleSplitError, match=f" is [^/]*{folder.name}.*is not read; "):
            open_dataset(folder)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_process_opens_its_own_files(tmp_path):
    data = open_dataset(write_netcdf(tmp_path / "ä.nc", centred_netcdf(), kind="NETCDF3_CLASSIC"))
    child = os.fork()
    right = all(np.array_equal(all_frames(data), FRAMES) for _ in range(20))
    if not child:
        os._exit(not right)
    assert right
    assert os.waitpid(child, 0)[1] == 0


def test_averages_are_known_by_their_attributes_and_a_mask_by_its_shape(tmp_path):
    write_netcdf(tmp_path / "b.nc", centred_netcdf())
    means = {name: {"cell_methods": "time: mean"} for name in "uvwp"}
    write_netcdf(tmp_path / "a.nc", centred_netcdf(-FRAMES), attributes=means)
    save(tmp_path / "solid.npy", building())
    data = open_dataset(tmp_path)
    assert data.trajectory_count == 1
    assert_array_equal(all_frames(data), FRAMES)
    assert_array_equal(solids_of(data), building())


def test_a_field_named_after_an_axis_is_no_mesh(tmp_path):
    lines = dict(zip("xyz", COORDINATES, strict=True))
    fields = {"T": FRAMES[0, 0], "Z": FRAMES[0, 1]}
    for path in (
        write_netcdf(tmp_path / "a.nc", lines | {k: ("x y z", v) for k, v in fields.items()}),
        write_hdf5(tmp_path / "b.h5", lines | fields),
        write_hdf5(tmp_path / "c.h5", fields),
    ):
        assert_array_equal(open_dataset(path).frame(0), FRAMES[0, :2])
