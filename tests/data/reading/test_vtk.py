import numpy as np
import pytest
from data.reading.flow_files import COORDINATES, FRAMES, SHAPE, TIMES, VELOCITY, all_frames
from numpy.testing import assert_allclose, assert_array_equal
from vtkmodules import vtkCommonCore, vtkIOLegacy, vtkIOParallelXML, vtkIOXML
from vtkmodules import vtkCommonDataModel as model
from vtkmodules.util.numpy_support import numpy_to_vtk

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
