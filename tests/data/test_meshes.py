"""Unstructured files, made with VTK alone."""

import itertools

import numpy as np
import pytest
from foam_cases import centres_of, solids_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import VTK_HEXAHEDRON, vtkUnstructuredGrid
from vtkmodules.vtkFiltersGeneral import vtkDataSetTriangleFilter
from vtkmodules.vtkIOLegacy import vtkUnstructuredGridWriter
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

from scalesplit import ScaleSplitError, open_dataset
from scalesplit.data.meshes import gridding
from scalesplit.data.meshes.cells import Cells, centres
from scalesplit.data.options import parse_options

CORNERS = np.array([(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))])
SLOPES = np.array([[1.0, 2, -1], [0, -3, 1], [2, 1, 4]])
EVEN = [np.arange(7.0)] * 3


def bricks(lines, places=None, shear=0.0):
    shape = [len(line) for line in lines]
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, 3)
    points[:, 0] += shear * points[:, 2]
    mesh, stored = vtkUnstructuredGrid(), vtkPoints()
    stored.SetData(numpy_to_vtk(points, deep=True))
    mesh.SetPoints(stored)
    for place in np.ndindex(*np.subtract(shape, 1)) if places is None else places:
        mesh.InsertNextCell(VTK_HEXAHEDRON, 8, np.ravel_multi_index((CORNERS + place).T, shape))
    return mesh


def save(path, mesh, on_points=False, scale=1.0):
    """With a velocity that is linear in the position."""
    positions = Cells(mesh).points if on_points else centres(mesh)
    array = numpy_to_vtk(scale * positions @ SLOPES.T, deep=True)
    array.SetName("U")
    (mesh.GetPointData() if on_points else mesh.GetCellData()).AddArray(array)
    writer = (
        vtkUnstructuredGridWriter() if path.suffix == ".vtk" else vtkXMLUnstructuredGridWriter()
    )
    writer.SetFileName(str(path))
    writer.SetInputData(mesh)
    writer.Write()
    return path


def linear_flow(data):
    return np.einsum("ij,jxyz->ixyz", SLOPES, centres_of(data))


@given(seed=st.integers(0, 999))
def test_bricks_in_any_order_and_grading_with_any_missing_are_exact(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    lines = [np.cumsum(random.uniform(0.05, 2, count)) - 3 for count in (5, 6, 4)]
    solid = random.random((4, 5, 3)) < 0.3
    solid[0, 0, 0], solid[1, 1, 1], solid[-1, -1, -1] = False, True, False
    mesh = bricks(lines, random.permutation(np.argwhere(~solid)))
    data = open_dataset(save(tmp_path_factory.mktemp("bricks") / "a.vtu", mesh), periodic="none")
    for found, line in zip(data.grid.coordinates, lines, strict=True):
        assert_allclose(found, (line[1:] + line[:-1]) / 2)
    assert_array_equal(solids_of(data), solid)
    assert_allclose(data.frame(0), np.where(solid, 0, linear_flow(data)), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "tetrahedra", "on_points"),
    [("a.vtk", False, False), *itertools.product(["a.vtu"], [False, True], [False, True])],
)
def test_a_linear_flow_is_resampled_exactly(tmp_path, name, tetrahedra, on_points):
    mesh = bricks(EVEN, shear=0.1)
    if tetrahedra:
        cutter = vtkDataSetTriangleFilter()
        cutter.SetInputData(mesh)
        cutter.Update()
        mesh = cutter.GetOutput()
    path = save(tmp_path / name, mesh, on_points)
    with pytest.raises(ScaleSplitError, match=r"add --spacing \S+ --box 0:6.6,0:6,0:6"):
        open_dataset(path)
    data = open_dataset(path, spacing=0.3, box="1.6:5,1:5,1:5", periodic="none")
    assert not data.static_channels
    assert_allclose(data.frame(0), linear_flow(data), atol=1e-4)


def test_a_series_computes_its_weights_once(tmp_path, monkeypatch):
    calls, resampled = [], gridding._resampled
    monkeypatch.setattr(gridding, "_resampled", lambda *given: calls.append(1) or resampled(*given))
    entries = ""
    for step in 1, 2, 3:
        save(tmp_path / f"flow_{step}.vtu", bricks(EVEN, shear=0.2), scale=step)
        entries += f'<DataSet timestep="{step / 2}" file="flow_{step}.vtu"/>'
    index = f'<VTKFile type="Collection"><Collection>{entries}</Collection></VTKFile>'
    (tmp_path / "flow.pvd").write_text(index)
    data = open_dataset(tmp_path, spacing=0.5, box="2:5,1:5,1:5", periodic="none")
    assert data.times().tolist() == [0.5, 1, 1.5]
    assert_allclose(data.frame(2), 3 * linear_flow(data), atol=1e-4)
    assert len(calls) == 1


@pytest.mark.parametrize("name", ["a.vtu", "a.vtk"])
def test_a_truncated_file_is_refused(tmp_path, name):
    path = save(tmp_path / name, bricks(EVEN))
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ScaleSplitError, match="truncated"):
        open_dataset(path)


@pytest.mark.parametrize(
    "box",
    [
        "0:200,-50:50,0:60",
        " 0 : 2e2; \N{MINUS SIGN}50:50; 0:60 ",
        "0:200 -50:50 0:60",
        "(0 -50 0) (200 50 60)",
        "0,200,-50,50,0,60",
        "0 -50 0 200 50 60",
        [[0, 200], [-50, 50], [0, 60]],
        ((0, -50, 0), (200, 50, 60)),
    ],
)
def test_a_box_is_read_as_people_write_it(box):
    assert parse_options({"box": box}).box == ((0, 200), (-50, 50), (0, 60))


@pytest.mark.parametrize("box", ["0:1,0:1", "1:0,0:1,0:1", "0,1,2,3,4,5", "0:1,5,0:1,0:1", "a", 3])
def test_a_box_that_is_incomplete_or_ambiguous_is_refused(box):
    with pytest.raises(ScaleSplitError, match="low before high"):
        parse_options({"box": box})


def test_a_box_is_not_ignored_by_other_formats(tmp_path):
    np.save(tmp_path / "u.npy", np.random.default_rng(0).random((2, 3, 8, 8, 8)))
    with pytest.raises(ScaleSplitError, match="--box is for OpenFOAM"):
        open_dataset(tmp_path / "u.npy", axes="tcxyz", box="0:1,0:1,0:1")


def test_the_pieces_of_a_parallel_file_join(tmp_path):
    for piece, line in enumerate([np.arange(4.0), np.arange(3.0, 7)]):
        save(tmp_path / f"a_{piece}.vtu", bricks([line, *EVEN[1:]], shear=0.1))
    (tmp_path / "a.pvtu").write_text(
        """<VTKFile type="PUnstructuredGrid"><PUnstructuredGrid GhostLevel="0">
        <PCellData><PDataArray type="Float64" Name="U" NumberOfComponents="3"/></PCellData>
        <PPoints><PDataArray type="Float64" NumberOfComponents="3"/></PPoints>
        <Piece Source="a_0.vtu"/><Piece Source="a_1.vtu"/></PUnstructuredGrid></VTKFile>"""
    )
    options = {"spacing": 0.3, "box": "1.6:5,1:5,1:5", "periodic": "none"}
    data = open_dataset(tmp_path, **options)
    assert_allclose(data.frame(0), linear_flow(data), atol=1e-4)
    (tmp_path / "a_1.vtu").unlink()
    with pytest.raises(ScaleSplitError, match=r"a\.pvtu"):
        open_dataset(tmp_path, **options)
