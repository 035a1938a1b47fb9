import h5py
import numpy as np
import pytest
from data.reading.flow_files import (
    COORDINATES,
    FRAMES,
    LENGTHS,
    SHAPE,
    TIMES,
    VELOCITY,
    all_frames,
    write_hdf5,
    write_well,
)
from numpy.testing import assert_allclose, assert_array_equal

from scalesplit.data.checks import require_trainable
from scalesplit.data.fields import Field
from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import whole


def test_the_well_keeps_its_order_boundaries_and_static_fields(tmp_path):
    profile = np.arange(SHAPE[2], dtype=np.float32)
    stress = np.random.default_rng(0).normal(size=(4, *SHAPE, 3, 3)).astype(np.float32)
    fixed = {"sample_varying": False, "time_varying": False, "dim_varying": [False, False, True]}
    path = write_well(
        tmp_path / "a.hdf5",
        np.stack([FRAMES, 2 * FRAMES]),
        extra={"t0_fields/omitted": profile, "t0_fields/kept": profile[None, None]}
        | {"t2_fields/stress": stress},
        attributes={"t0_fields/omitted": fixed, "t0_fields/kept": fixed}
        | {"t2_fields/stress": {"sample_varying": False}},
    )
    data = open_dataset(path)
    assert data.fields == (Field("pressure"), Field("velocity", 1), Field("stress", 2))
    assert data.grid.periodic == (True, True, False)
    assert_array_equal(all_frames(data, 1)[:, :4], 2 * FRAMES[:, [3, 0, 1, 2]])
    assert_array_equal(data.frame(2, 1)[data.channels.index("stress_yz")], stress[2, ..., 1, 2])
    assert_array_equal(data.read_static(whole(SHAPE)), np.broadcast_to(profile, (2, *SHAPE)))


def test_the_well_tree_gives_its_split_and_a_choice_of_file(tmp_path):
    for split, scales in ("train", [1, 2]), ("valid", [3]), ("test", [4]):
        frames = np.stack([scale * FRAMES for scale in scales])
        write_well(tmp_path / "data" / split / "Ma_0.7.hdf5", frames)
        write_well(tmp_path / "data" / split / "Ma_2.hdf5", -frames)
    data = open_dataset(tmp_path, select="Ma_0.7")
    assert data.given_split == {"train": (0, 1), "validation": (2,), "test": (3,)}
    assert_array_equal(data.frame(0, 3)[0], 4 * FRAMES[0, 3])
    assert open_dataset(**data.origin).given_split == data.given_split
    assert open_dataset(tmp_path / "data" / "train").given_split is None


def test_fluidsim_frames_are_ordered_by_time_beside_its_statistics(tmp_path):
    for frame, time in zip(FRAMES, (8.0, 9.0, 10.0, 11.0), strict=True):
        arrays = {f"state_phys/v{axis}": frame[i].T.astype(">f8") for i, axis in enumerate("xyz")}
        box = {f"L{axis}": side for axis, side in zip("xyz", LENGTHS, strict=True)}
        write_hdf5(
            tmp_path / f"state_phys_t{time}.nc",
            arrays | {"state_phys/x": np.zeros(SHAPE[0])},
            {"state_phys": {"time": time}, "info_simul/params/oper": box},
        )
    write_hdf5(tmp_path / "spectra_kzkh.h5", {"spectra": np.ones((5, 6, 7))})
    data = open_dataset(tmp_path)
    assert_array_equal(all_frames(data), FRAMES[:, :3])
    assert_allclose(data.grid.spacing, 0.1)


def write_cutouts(folder):
    period = [2 * np.pi * np.arange(size) / size for size in (*SHAPE[:2], 64)]
    for name, channels in ("Velocity", slice(3)), ("pressure", slice(3, 4)):
        for steps in (0, 1), (2, 3):
            for slab in slice(0, 5), slice(5, 12):
                arrays = {
                    f"{name}_{10 * i + 1:04d}": FRAMES[i, channels, ..., slab].T for i in steps
                }
                arrays |= {"xcoor": period[0], "ycoor": period[1], "zcoor": period[2][slab]}
                path = folder / f"{name}_{steps[0]}_{slab.start}.h5"
                write_hdf5(path, arrays, {"/": {"dataset": "isotropic1024coarse"}})


def test_jhtdb_variables_times_and_slabs_are_joined(tmp_path):
    write_cutouts(tmp_path)
    data = open_dataset(tmp_path)
    assert data.channels == (*VELOCITY, "pressure")
    assert_array_equal(all_frames(data), FRAMES)
    assert_allclose(data.times(), [0, 0.02, 0.04, 0.06])
    assert data.grid.periodic == (True, True, False)


def test_a_missing_slab_is_named(tmp_path):
    write_cutouts(tmp_path)
    (tmp_path / "pressure_2_5.h5").unlink()
    with pytest.raises(ScaleSplitError, match=r"Frame 2.*missing a piece of 'pressure'.*frame 3"):
        require_trainable(open_dataset(tmp_path), 1000)


def test_pdebench_has_one_time_too_many(tmp_path):
    arrays = {name: FRAMES[None, :, i] for i, name in enumerate(["Vx", "Vy", "Vz", "pressure"])}
    arrays |= {f"{axis}-coordinate": line for axis, line in zip("xyz", COORDINATES, strict=True)}
    arrays |= {"t-coordinate": np.append(TIMES, 0.5), "density": FRAMES[None, :, 3] + 9}
    data = open_dataset(write_hdf5(tmp_path / "3D_CFD_periodic_Train.hdf5", arrays))
    assert data.channels == ("density", "pressure", *VELOCITY)
    assert_array_equal(all_frames(data)[:, 2:], FRAMES[:, :3])
    assert_array_equal(data.times(), TIMES)
    assert all(data.grid.periodic)


def test_p3d_frames_in_float16(tmp_path):
    half = FRAMES.astype(np.float16)
    arrays = {f"sims/sim0/{8 + i}": np.moveaxis(frame, 0, -1) for i, frame in enumerate(half)}
    about = {"Fields": ["Velocity X", "Velocity Y", "Velocity Z", "Pressure"], "Dt": 0.5}
    about |= {"Domain Extent": LENGTHS, "Boundary Conditions": ["periodic"] * 4 + ["wall"] * 2}
    data = open_dataset(write_hdf5(tmp_path / "a.hdf5", arrays, {"sims": about}))
    assert data.channels == (*VELOCITY, "pressure")
    assert_array_equal(all_frames(data), half)
    assert (data.grid.periodic, data.pairs()[0].interval) == ((True, True, False), 0.5)


def write_dedalus(folder, heights):
    for number, writes in (9, slice(0, 2)), (10, slice(2, 4)):
        layout = h5py.VirtualLayout((2, 3, *SHAPE), np.float32)
        for rank, rows in enumerate([slice(0, 8), slice(8, 16)]):
            name, part = f"s_s{number}/s_s{number}_p{rank}.h5", FRAMES[writes, :3, :, rows]
            write_hdf5(folder / name, {"u": part})
            layout[:, :, :, rows] = h5py.VirtualSource(name, "u", part.shape)
        arrays = {"scales/sim_time": TIMES[writes], "tasks/tau_p": np.zeros((2, 1, 1, 1))}
        with h5py.File(write_hdf5(folder / f"s_s{number}.h5", arrays), "r+") as file:
            task = file.create_virtual_dataset("tasks/u", layout)
            for axis, line in enumerate([*COORDINATES[:2], heights]):
                scale = file.create_dataset(f"scales/{'xyz'[axis]}_hash_0", data=line)
                scale.make_scale("xyz"[axis])
                task.dims[axis + 2].attach_scale(scale)


def test_dedalus_virtual_sets_on_a_chebyshev_axis(tmp_path):
    heights = -np.cos(np.pi * (np.arange(12) + 0.5) / 12)
    write_dedalus(tmp_path, heights)
    data = open_dataset(tmp_path)
    assert_array_equal(all_frames(data), FRAMES[:, :3])
    assert_array_equal(data.grid.coordinates[2], heights)
    assert data.grid.periodic == (True, True, False)


def test_dedalus_without_one_of_its_pieces_is_refused(tmp_path):
    write_dedalus(tmp_path, COORDINATES[2])
    (tmp_path / "s_s10" / "s_s10_p1.h5").unlink()
    with pytest.raises(ScaleSplitError, match=r"s_s10_p1.h5, which is missing"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("pattern", ["step_{i}/{name}", "{name}/{i}", "fields/{name}_{i:04d}"])
def test_other_hdf5_with_numbered_frames(tmp_path, pattern):
    arrays = {
        pattern.format(i=8 + i, name=name): frame[channel].T
        for i, frame in enumerate(FRAMES)
        for channel, name in enumerate("UVWP")
    }
    data = open_dataset(write_hdf5(tmp_path / "a.h5", arrays | {"time": TIMES}))
    assert data.channels == (*VELOCITY, "P")
    assert_array_equal(all_frames(data), FRAMES)
    assert_array_equal(data.times(), TIMES)


def test_other_hdf5_with_a_group_for_each_run(tmp_path):
    arrays = {f"run{i}/velocity": np.moveaxis(i * FRAMES[:, :3], 1, -1) for i in (2, 10)}
    data = open_dataset(write_hdf5(tmp_path / "a.h5", arrays))
    assert_array_equal(all_frames(data, 1), 10 * FRAMES[:, :3])


@pytest.mark.parametrize("form", [(-1,), (1, -1), (-1, 1)])
def test_coordinates_show_the_order_of_scalars(tmp_path, form):
    lines = zip("xyzt", [*COORDINATES, TIMES], strict=True)
    arrays = {name: line.reshape(form) for name, line in lines}
    arrays["theta"] = FRAMES[:, 3].transpose(0, 3, 2, 1)
    data = open_dataset(write_hdf5(tmp_path / "a.h5", arrays))
    assert_array_equal(all_frames(data), FRAMES[:, 3:])
    assert_array_equal(data.grid.coordinates[0], COORDINATES[0])
    assert_array_equal(data.times(), TIMES)
