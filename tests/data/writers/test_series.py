"""Every format is read back with its makers' library."""

import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIONetCDF import vtkNetCDFCFReader
from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader, vtkXMLImageDataWriter

from scalesplit.data.fields import Field, channel_names
from scalesplit.data.writers import hdf5_output
from scalesplit.data.writers.base import storable_names
from scalesplit.data.writers.series import create_series
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import blocks

EVEN = Grid.uniform((18, 6, 5), (0.1, 2.0, 3.0), (True, False, False), origin=(1.0, -2.0, 0.5))
STRETCHED = Grid((*EVEN.coordinates[:2], (0.1, 0.3, 0.8, 1.9, 4.0)), EVEN.periodic)
FIELDS = (Field("velocity", 1), Field("pressure"))
TIMES = [0.1, 0.35, 1000.000001]
MARK = "scalesplit_prediction"
formats = pytest.mark.parametrize("suffix", [".h5", ".nc", ".pvd"])


def read_well(path):
    with h5py.File(path) as file:
        arrays = {name: a[0] for rank in "012" for name, a in file[f"t{rank}_fields"].items()}
        solid = arrays.pop("solid")
        frames = [arrays[name] for name in file.attrs["field_order"] if name != "solid"]
        values = np.concatenate([a.reshape(*a.shape[:4], -1) for a in frames], axis=-1)
        axes = [file["dimensions"][axis][:] for axis in "xyz"]
        return np.moveaxis(values, -1, 1), solid, axes, file["dimensions/time"][:]


def read_netcdf(path):
    with xarray.open_dataset(path) as file:
        assert file.solid.dims == ("z", "y", "x")
        values = file.drop_vars("solid").to_dataarray().transpose("time", "variable", *"xyz")
        return values.values, file.solid.values.T, [file[a].values for a in "xyz"], file.time.values


def read_paraview(path):
    entries = list(ElementTree.parse(path).iter("DataSet"))
    frames = []
    for entry in entries:
        reader = vtkXMLGenericDataObjectReader()
        reader.SetFileName(str(path.parent / entry.get("file")))
        reader.Update()
        data = reader.GetOutput()
        assert data.GetFieldData().GetArray("TimeValue").GetValue(0) == float(entry.get("timestep"))
        backwards = data.GetDimensions()[::-1]
        arrays = map(data.GetPointData().GetArray, range(data.GetPointData().GetNumberOfArrays()))
        frames.append(np.concatenate([vtk_to_numpy(a).reshape(*backwards, -1).T for a in arrays]))
    points = np.reshape([data.GetPoint(i) for i in range(np.prod(backwards))], (*backwards, 3))
    axes = [points[0, 0, :, 0], points[0, :, 0, 1], points[:, 0, 0, 2]]
    assert len(list(path.with_name(f"{path.stem}_frames").iterdir())) == len(entries)
    times = [float(entry.get("timestep")) for entry in entries]
    return np.stack(frames)[:, :-1], frames[-1][-1], axes, times


def read(path):
    return {".h5": read_well, ".nc": read_netcdf, ".pvd": read_paraview}[path.suffix](path)


def write(path, grid=EVEN, fields=FIELDS, max_cells=10**6, keep=3, seed=0, overwrite=False):
    rng = np.random.default_rng(seed)
    values = rng.random((3, len(channel_names(fields)), *grid.shape), dtype=np.float32)
    solid = (rng.random((1, *grid.shape)) < 0.2).astype(np.float32)
    with create_series(
        path,
        grid=grid,
        fields=fields,
        times=[TIMES],
        static_channels=["solid"],
        parameters={"viscosity": 0.5, "solver": "a <b>"},
        overwrite=overwrite,
    ) as series:
        for region in blocks(grid.shape, max_cells)[::-1]:
            series.write_static(solid[:, *region], region=region)
            for frame in (2, 0, 1):
                series.write(values[frame, :, *region], frame, region=region)
        series.truncate(keep)
    return values[:keep], solid[0]


@formats
@pytest.mark.parametrize("grid", [EVEN, STRETCHED], ids=["even", "stretched"])
def test_values_coordinates_and_times_read_back(tmp_path, suffix, grid):
    path = tmp_path / f"Strömung & wind{suffix}"
    values, solid = write(path, grid)
    found_values, found_solid, axes, times = read(path)
    np.testing.assert_array_equal(found_values, values)
    np.testing.assert_array_equal(found_solid, solid)
    for found, expected in zip(axes, grid.coordinates, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)
    assert list(times) == TIMES


@formats
@given(
    shape=st.tuples(st.integers(2, 18), st.integers(2, 7), st.integers(2, 7)),
    max_cells=st.integers(20, 300),
    keep=st.integers(1, 3),
)
def test_any_boxes_and_truncation_give_the_same(tmp_path_factory, suffix, shape, max_cells, keep):
    path = tmp_path_factory.mktemp("boxes") / f"flow{suffix}"
    values, solid = write(path, Grid.uniform(shape), max_cells=max_cells, keep=keep)
    found_values, found_solid, _, times = read(path)
    np.testing.assert_array_equal(found_values, values)
    np.testing.assert_array_equal(found_solid, solid)
    assert list(times) == TIMES[:keep]


@formats
def test_odd_names_and_tensors_are_stored(tmp_path, suffix):
    names = ["p/p0", "p_p0", "θ [K]", '<a & "b">', ".", "x", "time", " padded "]
    values, _ = write(tmp_path / f"flow{suffix}", fields=[*map(Field, names), Field("tau", 2)])
    np.testing.assert_array_equal(read(tmp_path / f"flow{suffix}")[0], values)


@given(st.lists(st.text("ab_/ .θ", max_size=3), unique=True))
def test_stored_names_are_distinct_and_plain_ones_unchanged(names):
    stored = storable_names(names)
    assert list(stored) == names
    assert len(set(stored.values())) == len(names)
    assert not any("/" in name for name in stored.values())
    assert all(stored[name] == name for name in names if name.isidentifier())


@formats
def test_an_interrupted_overwrite_keeps_the_old_output(tmp_path, suffix):
    path = tmp_path / f"flow{suffix}"
    values, _ = write(path)
    before = sorted(tmp_path.rglob("*"))
    with (
        pytest.raises(KeyboardInterrupt),
        create_series(path, grid=EVEN, fields=FIELDS, times=[TIMES], overwrite=True) as series,
    ):
        series.write(values[1], 0)
        raise KeyboardInterrupt
    assert sorted(tmp_path.rglob("*")) == before
    np.testing.assert_array_equal(read(path)[0], values)


@formats
def test_a_series_with_a_hole_is_not_kept(tmp_path, suffix):
    region = blocks(EVEN.shape, 300)[0]
    with (
        pytest.raises(RuntimeError, match="Frame 0"),
        create_series(tmp_path / f"a{suffix}", grid=EVEN, fields=FIELDS, times=[[0]]) as series,
    ):
        series.write(np.ones((4, *EVEN.shape))[:, *region], 0, region=region)
    assert not list(tmp_path.iterdir())


@formats
def test_overwriting_must_be_asked_for(tmp_path, suffix):
    path = tmp_path / f"flow{suffix}"
    write(path)
    with pytest.raises(ScaleSplitError, match="--overwrite"):
        write(path, seed=1)
    values, _ = write(path, seed=1, keep=2, overwrite=True)
    np.testing.assert_array_equal(read(path)[0], values)


def test_other_files_in_the_frames_folder_are_never_removed(tmp_path):
    write(tmp_path / "flow.pvd")
    (tmp_path / "flow_frames/view.pvsm").write_text("mine")
    with pytest.raises(ScaleSplitError, match="holds other data"):
        write(tmp_path / "flow.pvd", overwrite=True)
    assert (tmp_path / "flow_frames/view.pvsm").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("flow.csv", {}, "names no format"),
        ("flow.nc", {"times": [TIMES, TIMES]}, "one trajectory only"),
        ("flow.h5", {"times": [TIMES, TIMES[:2]]}, "one length"),
        ("flow.h5", {"static_channels": ["velocity_x"]}, "Two fields"),
    ],
)
def test_what_a_file_cannot_hold_is_refused(tmp_path, name, changes, message):
    with pytest.raises(ScaleSplitError, match=message):
        create_series(
            tmp_path / name, **{"grid": EVEN, "fields": FIELDS, "times": [TIMES]} | changes
        )


@formats
def test_another_programs_file_is_never_replaced(tmp_path, suffix):
    path = tmp_path / f"flow{suffix}"
    if suffix == ".pvd":
        path.write_text('<VTKFile type="Collection"><DataSet file="a.vtu"/></VTKFile>')
    else:
        xarray.Dataset({"u": ("x", [1.0])}).to_netcdf(path)
    before = path.read_bytes()
    with pytest.raises(ScaleSplitError, match="not written by scalesplit"):
        write(path, overwrite=True)
    assert path.read_bytes() == before


def test_a_frame_that_paraview_saved_under_our_name_is_never_removed(tmp_path):
    write(tmp_path / "flow.pvd")
    reader, writer = vtkXMLGenericDataObjectReader(), vtkXMLImageDataWriter()
    reader.SetFileName(str(tmp_path / "flow_frames/frame_00000.vti"))
    writer.SetInputConnection(reader.GetOutputPort())
    writer.SetFileName(str(tmp_path / "flow_frames/frame_00007.vti"))
    writer.Write()
    with pytest.raises(ScaleSplitError, match="holds other data"):
        write(tmp_path / "flow.pvd", overwrite=True)


@pytest.mark.parametrize("failing", range(4))
def test_an_interrupted_exchange_of_index_and_frames_is_undone(tmp_path, monkeypatch, failing):
    values, _ = write(tmp_path / "flow.pvd")
    calls, rename = itertools.count(), Path.rename

    def interrupted(source, target):
        if next(calls) == failing:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "flow.pvd", seed=1, overwrite=True)
    np.testing.assert_array_equal(read(tmp_path / "flow.pvd")[0], values)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("suffix", [".h5", ".nc"])
def test_ctrl_c_never_fails_a_write_inside_hdf5(tmp_path, monkeypatch, suffix):
    """HDF5 would crash the process."""
    real, finished = hdf5_output._ForgivingFile.write, []

    def interrupted(stream, data):
        signal.raise_signal(signal.SIGINT)
        finished.append(len(data))
        return real(stream, data)

    monkeypatch.setattr(hdf5_output._ForgivingFile, "write", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / f"flow{suffix}")
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert finished and not list(tmp_path.iterdir())


FILLING_UP = """
import resource, sys, numpy as np
from scalesplit import Field, Grid, ScaleSplitError
from scalesplit.data.writers.series import create_series
for name in sys.argv[1:]:
    for limit in 100, 3000, 20_000, 100_000:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
        try:
            layout = {"grid": Grid.uniform((32,) * 3), "fields": [Field("p")], "times": [[0, 1]]}
            with create_series(name, **layout, overwrite=True) as series:
                for frame in 0, 1:
                    series.write(np.ones((1, 32, 32, 32)), frame)
        except ScaleSplitError as error:
            print(error)
"""


def test_a_disk_that_fills_up_gives_one_line_and_keeps_the_old_output(tmp_path):
    pytest.importorskip("resource")
    paths = [tmp_path / f"flow{suffix}" for suffix in (".h5", ".nc", ".pvd")]
    expected = [write(path)[0] for path in paths]
    before = sorted(tmp_path.rglob("*"))
    # In a process of its own, since a library that fails to close a file crashes on exit.
    child = subprocess.run(
        [sys.executable, "-c", FILLING_UP, *paths], capture_output=True, text=True
    )
    assert (child.returncode, child.stderr, child.stdout.count("disk is full")) == (0, "", 12)
    assert sorted(tmp_path.rglob("*")) == before
    for path, values in zip(paths, expected, strict=True):
        np.testing.assert_array_equal(read(path)[0], values)


@pytest.mark.parametrize("grid", [EVEN, STRETCHED], ids=["even", "stretched"])
def test_vtk_opens_netcdf_as_a_box_with_its_times(tmp_path, grid):
    values, _ = write(tmp_path / "flow.nc", grid)
    reader = vtkNetCDFCFReader()
    reader.SetFileName(str(tmp_path / "flow.nc"))
    reader.UpdateMetaData()
    reader.SetDimensions("(z, y, x)")
    reader.UpdateTimeStep(TIMES[1])
    box = reader.GetOutput()
    ends = [(points[0], points[-1]) for points in grid.coordinates]
    np.testing.assert_allclose(box.GetBounds(), np.ravel(ends))
    pressure = vtk_to_numpy(box.GetPointData().GetArray("pressure"))
    np.testing.assert_array_equal(pressure, values[1, 3].T.ravel())


@formats
def test_float64_and_the_mark_reach_the_makers_libraries(tmp_path, suffix):
    path, mark = tmp_path / f"flow{suffix}", {"run": 'θ <"a">', "seed": 1}
    values = 101325 + np.random.default_rng(0).uniform(-0.1, 0.1, (1, *EVEN.shape))
    layout = {"grid": EVEN, "fields": FIELDS[1:], "times": [[0]], "static_channels": ["solid"]}
    with create_series(path, **layout, dtype=np.float64, prediction=mark) as series:
        series.write(values, 0)
        series.write_static(0 * values)
    np.testing.assert_array_equal(read(path)[0][0], values)
    if suffix == ".pvd":
        reader = vtkXMLGenericDataObjectReader()
        reader.SetFileName(str(tmp_path / "flow_frames/frame_00000.vti"))
        reader.Update()
        texts = [
            reader.GetOutput().GetFieldData().GetAbstractArray(MARK).GetValue(0),
            ElementTree.parse(path).getroot().get(MARK),
        ]
    else:
        with h5py.File(path) as file:
            texts = [file.attrs[MARK]]
    assert all(json.loads(text) == mark for text in texts)
