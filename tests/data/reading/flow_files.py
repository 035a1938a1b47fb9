"""An analytic flow, and files of it in the layouts of other people's programs."""

import h5py
import netCDF4
import numpy as np

SHAPE = (20, 16, 12)
LENGTHS = (2.0, 1.6, 1.2)
COORDINATES = [(np.arange(n) + 0.5) * side / n for n, side in zip(SHAPE, LENGTHS, strict=True)]
TIMES = 0.1 * np.arange(1, 5)


def flow(time=0.0, points=COORDINATES, lengths=LENGTHS, seed=0):
    """Velocity and pressure (4, x, y, z): periodic, divergence-free waves that drift."""
    random = np.random.default_rng(seed)
    mesh = np.stack(np.meshgrid(*points, indexing="ij"), axis=-1)
    values = np.zeros((4, *mesh.shape[:3]))
    for _ in range(40):
        wave = 2 * np.pi * random.integers(-2, 3, 3) / np.array(lengths)
        swing = np.cross(wave, random.normal(size=3)) / max(np.linalg.norm(wave), 1)
        phase = mesh @ wave + random.uniform(0, 7) + random.normal() * time
        values += np.append(swing, random.normal())[:, None, None, None] * np.cos(phase)
    return values.astype(np.float32)


FRAMES = np.stack([flow(time) for time in TIMES])
VELOCITY = ("velocity_x", "velocity_y", "velocity_z")


def all_frames(data, trajectory=0):
    return np.stack([data.frame(i, trajectory) for i in range(data.frame_count(trajectory))])


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, values)
    return path


def write_hdf5(path, arrays, attributes=None):
    """`attributes` maps the name of a group or dataset to its attributes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values
        for name, values in (attributes or {}).items():
            (file[name] if name in file else file.create_group(name)).attrs.update(values)
    return path


def write_netcdf(path, variables, *, kind="NETCDF4", fill=None, attributes=None):
    """`variables` maps a name to (dimensions, values), or to the values of a coordinate."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w", format=kind) as file:
        for name, entry in variables.items():
            dimensions, values = entry if isinstance(entry, tuple) else (name, entry)
            values, dimensions = np.asarray(values), dimensions.split()
            for dimension, size in zip(dimensions, values.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, None if dimension == "time" else size)
            marker = fill if values.ndim > 1 and values.dtype.kind == "f" else None
            variable = file.createVariable(name, values.dtype, dimensions, fill_value=marker)
            variable[:] = values
            variable.setncatts((attributes or {}).get(name, {}))
    return path


def write_well(path, frames, *, extra=None, attributes=None):
    """`frames` is (trajectory, time, 4, x, y, z); x and y are periodic."""
    varying = {"sample_varying": True, "time_varying": True, "dim_varying": [True] * 3}
    arrays = {
        "dimensions/time": TIMES,
        **{f"dimensions/{axis}": line for axis, line in zip("xyz", COORDINATES, strict=True)},
        "t0_fields/pressure": frames[:, :, 3],
        "t1_fields/velocity": np.moveaxis(frames[:, :, :3], 2, -1),
        **(extra or {}),
    }
    described = {
        "dimensions": {"spatial_dims": ["x", "y", "z"]},
        "t0_fields/pressure": varying,
        "t1_fields/velocity": varying,
        "boundary_conditions/a": {"bc_type": "PERIODIC", "associated_dims": "x"},
        "boundary_conditions/b": {"bc_type": "periodic", "associated_dims": ["y"]},
        "boundary_conditions/c": {"bc_type": "WALL", "associated_dims": ["z"]},
    }
    return write_hdf5(path, arrays, described | (attributes or {}))


def centred_netcdf(frames=FRAMES, times=TIMES):
    """The variables of a plain NetCDF file, stored (time, z, y, x)."""
    fields = {
        name: ("time z y x", frames[:, channel].transpose(0, 3, 2, 1))
        for channel, name in enumerate("uvwp")
    }
    return {"time": times, **dict(zip("xyz", COORDINATES, strict=True)), **fields}


def building():
    solid = np.zeros(SHAPE, dtype=bool)
    solid[3:9, 5:8, :7] = True
    return solid
