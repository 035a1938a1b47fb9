import shutil

import pytest
from foam_cases import HAS_OPENFOAM, make_case, run, snap_to_sphere

AVERAGES = """{ averages { type fieldAverage; libs ("libfieldFunctionObjects.so"); timeStart 0.6;
    writeControl writeTime; fields (U { mean on; prime2Mean on; base time; }); } }"""


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    if not HAS_OPENFOAM:
        pytest.skip("needs OpenFOAM")
    return tmp_path_factory.mktemp("openfoam")


@pytest.fixture(scope="session")
def solved(scratch):
    """A graded mesh with a building cut out, solved in ASCII at the times 0.25 to 1."""
    case = make_case(scratch / "solved", grading=(1.5, 1, 2))
    with (case / "system/controlDict").open("a") as control:
        control.write(f"functions {AVERAGES}\n")
    run(case, "pisoFoam")
    run(case, "postProcess", "-func", "writeCellCentres", "-latestTime")
    return case


@pytest.fixture(scope="session")
def snapped(scratch):
    """The flow round half a sphere of radius 2.2 at (5, 4, 0), meshed by snappyHexMesh."""
    case = make_case(scratch / "snapped", buildings=(), endTime=0.75)
    snap_to_sphere(case, (5, 4, 0), 2.2)
    run(case, "pisoFoam")
    run(case, "postProcess", "-func", "writeCellCentres")
    return case


@pytest.fixture
def case(solved, tmp_path):
    """A copy of `solved` to change."""
    return shutil.copytree(solved, tmp_path / "case")
