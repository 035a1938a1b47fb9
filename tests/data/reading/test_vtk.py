import json

import numpy as np
import pytest
from data.reading.flow_files import (
    COORDINATES,
    FRAMES,
    SHAPE,
    TIMES,
    VELOCITY,
    all_frames,
    building,
    write_hdf5,
)
from numpy.testing import assert_allclose, assert_array_equal
from vtkmodules import vtkCommonCore, vtkIOHDF, vtkIOLegacy, vtkIOParallelXML, vtkIOXML
from vtkmodules import vtkCommonDataModel as model
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError


def make_grid(kind, frame, on_cells=False, shear=0.0):
    lines = [np.append(x - 0.05, x[-1] + 0.05) if on_cells else x for x in COORDINATES]
    grid = getattr(model, f"vtk{kind}")()
    grid.SetDimensions(*map(len, lines))
    if kind == "ImageData":
        grid.SetOrigin(*(line[0] for line in lines))
        grid.SetSpacing(0.1, 0.1, 0.1)
    elif kind == "RectilinearGrid":
        for axis, line in zip("XYZ", lines, strict=True):
            getattr(grid, f"Set{axis}Coordinates")(numpy_to_vtk(line, deep=True))
    else:
        x, y, z = np.meshgrid(*lines, indexing="ij")
        points = vtkCommonCore.vtkPoints()
        points.SetData(numpy_to_vtk(np.stack([x + shear * y, y, z]).T.reshape(-1, 3), deep=True))
        grid.SetPoints(points)
    attributes = grid.GetCellData() if on_cells else grid.GetPointData()
    for name, values in ("U", frame[:3]), ("gauge pressure", frame[3:].astype(np.float64)):
        array = numpy_to_vtk(values.T.reshape(-1, len(values)), deep=True)
        array.SetName(name)
        array.SetComponentName(0, "first")
        (attributes.SetVectors if name == "U" else attributes.AddArray)(array)
    return grid


def write(path, grid, mode):
    if mode.startswith("legacy"):
        writer = vtkIOLegacy.vtkDataSetWriter()
        writer.SetFileType(1 if mode == "legacy text" else 2)
    else:
        writer = vtkIOXML.vtkXMLDataSetWriter()
        writer.SetDataMode({"text": 0, "inline": 1}.get(mode, 2))
        writer.SetEncodeAppendedData(False)
        if mode == "raw":
            writer.SetCompressorTypeToNone()
    writer.SetFileName(str(path))
    writer.SetInputData(grid)
    writer.Write()
    return path


MODES = ["legacy text", "legacy binary", "text", "inline", "raw", "compressed"]


@pytest.mark.parametrize("on_cells", [False, True])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", ["ImageData", "RectilinearGrid", "StructuredGrid"])
def test_what_vtk_writes_is_read(tmp_path, kind, mode, on_cells):
    data = open_dataset(write(tmp_path / "a.vtk", make_grid(kind, FRAMES[0], on_cells), mode))
    assert data.channels == (*VELOCITY, "gauge pressure")
    tolerance = 1e-5 * (mode == "legacy text")
    assert_allclose(data.frame(0), FRAMES[0], rtol=tolerance)
    for region in np.s_[3:9, 15:16, 2:11], np.s_[4:6, 15:16, 3:4]:
        assert_allclose(data.read(0, region), FRAMES[0][:, *region], rtol=tolerance)
    for found, expected in zip(data.grid.coordinates, COORDINATES, strict=True):
        assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_truncated_files_get_one_line_and_no_other_output(tmp_path, capfd, mode):
    path = write(tmp_path / "cut.vtk", make_grid("ImageData", FRAMES[0]), mode)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(ScaleSplitError, match=r"^\S*cut.vtk is truncated[^\n]*$"):
        open_dataset(path)
    assert capfd.readouterr().err == ""


def test_a_collection_gives_times_and_joins_parts(tmp_path):
    entries = []
    for index, time in enumerate(TIMES):
        for part, extent in enumerate([(0, 9, 0, 15, 0, 11), (9, 19, 0, 15, 0, 11)]):
            grid = make_grid("ImageData", FRAMES[index])
            grid.Crop(extent)
            name = write(tmp_path / f"{9 - index}_{part}.vti", grid, "compressed").name
            entries.append(f'<DataSet timestep="{time}" part="{part}" file="{name}"/>')
    text = f'<VTKFile type="Collection"><Collection>{"".join(entries)}</Collection></VTKFile>'
    (tmp_path / "run.pvd").write_text(text, encoding="utf-8-sig")
    data = open_dataset(tmp_path)
    assert data.shape == SHAPE
    assert_array_equal(all_frames(data), FRAMES)
    assert_array_equal(data.times(), TIMES)
    (tmp_path / "8_1.vti").unlink()
    with pytest.raises(ScaleSplitError, match=r"8_1.vti, which is missing"):
        open_dataset(tmp_path)


def test_a_parallel_files_pieces_are_not_frames(tmp_path):
    for index, frame in enumerate(FRAMES):
        writer = vtkIOParallelXML.vtkXMLPImageDataWriter()
        writer.SetFileName(str(tmp_path / f"flow_{index}.pvti"))
        writer.SetInputData(make_grid("ImageData", frame))
        writer.SetNumberOfPieces(2)
        writer.SetEndPiece(1)
        writer.Write()
    assert_array_equal(all_frames(open_dataset(tmp_path)), FRAMES)


@pytest.mark.parametrize("mode", ["legacy binary", "raw"])
def test_grids_that_cannot_be_used_are_named(tmp_path, mode):
    flat = make_grid("ImageData", FRAMES[0])
    flat.Crop((0, 19, 0, 15, 0, 0))
    curved = make_grid("StructuredGrid", FRAMES[0], shear=0.3)
    for cause, grid in ("2D", flat), ("curved", curved), ("unstructured", model.vtkPolyData()):
        with pytest.raises(ScaleSplitError, match=f"a.vtk holds.* {cause}"):
            open_dataset(write(tmp_path / "a.vtk", grid, mode))


@pytest.mark.parametrize(
    ("mode", "true", "false"),
    [
        ("legacy text", b"20 16 12", b"90000 90000 90000"),
        ("raw", b"0 19 0 15 0 11", b"0 90000 0 90000 0 90000"),
    ],
)
def test_absurd_headers_are_refused(tmp_path, mode, true, false):
    path = write(tmp_path / "a.vtk", make_grid("ImageData", FRAMES[0]), mode)
    path.write_bytes(path.read_bytes().replace(true, false))
    with pytest.raises(ScaleSplitError, match="absurd"):
        open_dataset(path)


def add_array(attributes, name, values):
    array = numpy_to_vtk(np.ascontiguousarray(values.T).ravel(), deep=True)
    array.SetName(name)
    return attributes.GetArray(attributes.AddArray(array))


@pytest.mark.parametrize("mode", ["legacy text", "legacy binary"])
def test_legacy_files_with_colours_strings_and_an_extent(tmp_path, mode):
    grid = make_grid("ImageData", FRAMES[0])
    grid.GetPointData().SetScalars(add_array(grid.GetPointData(), "dye", building().astype("u1")))
    grid.GetFieldData().AddArray(words := vtkCommonCore.vtkStringArray(name="case"))
    words.InsertNextValue("a b")
    add_array(grid.GetFieldData(), "TIME", np.array([2.5]))
    path = write(tmp_path / "a.vtk", grid, mode)
    path.write_bytes(path.read_bytes().replace(b"DIMENSIONS 20 16 12", b"EXTENT 2 21 0 15 0 11"))
    data = open_dataset(path, fields="velocity,dye")
    assert_allclose(data.frame(0), [*FRAMES[0, :3], building()], rtol=1e-5)
    assert (data.times()[0], data.grid.coordinates[0][0]) == (2.5, pytest.approx(0.25))


def test_plain_binary_is_read_in_place_and_files_name_their_nameless_arrays(tmp_path):
    head = "# vtk DataFile Version 3.0\ntime=%g\nBINARY\nDATASET STRUCTURED_POINTS\n"
    head += "DIMENSIONS 20 16 12\nORIGIN 0 0 0\nSPACING 1 1 1\nPOINT_DATA 3840\n"
    head += "SCALARS data float %d\nLOOKUP_TABLE default\n"
    for index, frame in enumerate(FRAMES):
        for name, values in {"u": frame[:3], "rho": frame[3:], "flags": 0 * frame[3:]}.items():
            text = head % (TIMES[index], len(values))
            body = text.encode() + values.T.astype(">f4").tobytes()
            (tmp_path / f"{name}-{index:09d}.vtk").write_bytes(body)
    data = open_dataset(tmp_path)
    assert data.channels == (*VELOCITY, "rho")
    assert data.store.variables["u"].array.path.parent == tmp_path
    assert_array_equal(all_frames(data), FRAMES)
    assert_allclose(data.times(), TIMES)
    (tmp_path / "u-000000001.vtk").write_bytes(body[:-9])
    with pytest.raises(ScaleSplitError, match=r"01.vtk is truncated"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("mode", ["legacy binary", "raw"])
@pytest.mark.parametrize("on_cells", [False, True])
def test_blanking_marks_solids(tmp_path, on_cells, mode):
    grid = make_grid("StructuredGrid", np.where(building(), 777, FRAMES[0]), on_cells)
    side = grid.GetCellData() if on_cells else grid.GetPointData()
    flag = side.HIDDENCELL if on_cells else side.HIDDENPOINT
    add_array(side, "vtkGhostType", (flag * building()).astype("u1"))
    data = open_dataset(write(tmp_path / "a.vtk", grid, mode))
    assert_array_equal(data.read_static(np.s_[:, :, :])[0], building())
    assert_array_equal(data.frame(0), FRAMES[0] * ~building())


def test_ghost_cells_never_replace_their_owners(tmp_path):
    entries = ""
    for first, last, ghost in (0, 10, 9), (8, 20, 8):
        is_ghost = np.broadcast_to(np.arange(20)[:, None, None] == ghost, SHAPE)
        grid = make_grid("ImageData", np.where(is_ghost, 777, FRAMES[0]), on_cells=True)
        add_array(grid.GetCellData(), "vtkGhostType", is_ghost.astype("u1"))
        grid.Crop((first, last, 0, 16, 0, 12))
        write(tmp_path / f"{first}.vti", grid, "raw")
        entries += f'<Piece Extent="{first} {last} 0 16 0 12" Source="{first}.vti"/>'
    (tmp_path / "a.pvti").write_text(f'<VTKFile type="PImageData"><P>{entries}</P></VTKFile>')
    assert_array_equal(open_dataset(tmp_path).frame(0), FRAMES[0])


def test_a_series_file_gives_times(tmp_path):
    files = [
        {
            "name": write(tmp_path / f"{9 - i}.vti", make_grid("ImageData", frame), "raw").name,
            "time": time,
        }
        for i, (frame, time) in enumerate(zip(FRAMES, TIMES, strict=True))
    ]
    (tmp_path / "a.vti.series").write_text(
        json.dumps({"file-series-version": "1.0", "files": files})
    )
    assert_array_equal(all_frames(open_dataset(tmp_path)), FRAMES)
    assert_array_equal(open_dataset(tmp_path).times(), TIMES)


def test_vtkhdf_is_read_as_vtk_reads_it(tmp_path):
    arrays = {"PointData/U": FRAMES[:, :3].transpose(0, 4, 3, 2, 1), "Steps/Values": TIMES}
    arrays |= {"PointData/p": FRAMES[:2, 3].transpose(0, 3, 2, 1)}
    arrays |= {"Steps/PointDataOffsets/U": np.arange(4), "Steps/PointDataOffsets/p": [0, 0, 1, 1]}
    about = {"Version": [2, 0], "Type": np.bytes_("ImageData"), "Direction": np.eye(3).ravel()}
    about |= {"WholeExtent": [0, 19, 0, 15, 0, 11], "Origin": [5.0, 6, 7], "Spacing": [1.0, 2, 3]}
    arrays = {f"VTKHDF/{name}": values for name, values in arrays.items()}
    path = write_hdf5(
        tmp_path / "a.vtkhdf", arrays, {"VTKHDF": about, "VTKHDF/Steps": {"NSteps": 4}}
    )
    data, reader = open_dataset(tmp_path), vtkIOHDF.vtkHDFReader(file_name=str(path))
    reader.UpdateTimeStep(data.times()[2])
    image = reader.GetOutput()
    theirs = [vtk_to_numpy(image.GetPointData().GetArray(name)) for name in "Up"]
    assert_array_equal(data.frame(2).T.reshape(-1, 4), np.column_stack(theirs))
    assert_array_equal(data.frame(2)[3], FRAMES[1, 3])
    assert np.ravel([(line[0], line[-1]) for line in data.grid.coordinates]).tolist() == list(
        image.GetBounds()
    )


def test_binary_with_metadata_is_read_in_place(tmp_path):
    grid = make_grid("ImageData", FRAMES[0])
    for axis in range(3):
        grid.GetPointData().GetVectors().SetComponentName(axis, "XYZ"[axis])
    data = open_dataset(path := write(tmp_path / "a.vtk", grid, "legacy binary"))
    assert {variable.array.path for variable in data.store.variables.values()} == {path}
    assert_array_equal(data.frame(0), FRAMES[0])


def test_text_as_windows_saves_it(tmp_path):
    path = write(tmp_path / "a.vtk", make_grid("RectilinearGrid", FRAMES[0]), "legacy text")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert_allclose(open_dataset(path).frame(0), FRAMES[0], rtol=1e-5)
