"""Small OpenFOAM cases, made and solved by OpenFOAM itself."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

HAS_OPENFOAM = shutil.which("blockMesh") is not None
# Debian's package works without its bashrc once it knows where `etc` is.
_ENVIRONMENT = {
    "WM_PROJECT_DIR": "/usr/share/openfoam",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_btl": "self,vader",
    **os.environ,
}
_SIDES = {
    "west": "(0 4 7 3)",
    "east": "(1 2 6 5)",
    "south": "(0 1 5 4)",
    "north": "(3 7 6 2)",
    "ground": "(0 3 2 1)",
    "top": "(4 5 6 7)",
}


def run(case, *command):
    variables = _ENVIRONMENT | {"PWD": str(Path(case).absolute())}
    done = subprocess.run(command, cwd=case, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def write(case, name, body, kind="dictionary"):
    path = Path(case, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    header = f"FoamFile {{ version 2.0; format ascii; class {kind}; object {path.name}; }}"
    path.write_text(f"{header}\n{body}\n")


def control(case, **entries):
    """Set entries of the controlDict."""
    path = Path(case, "system/controlDict")
    text = path.read_text()
    for key, value in entries.items():
        text = re.sub(rf"(?m)^{key} .*\n", "", text) + f"{key} {value};\n"
    path.write_text(text)


def vector(values):
    return f"({' '.join(map(str, values))})"


def make_case(
    case,
    cells=(12, 8, 6),
    size=(12, 8, 6),
    grading=(1, 1, 1),
    origin=(0, 0, 0),
    buildings=(((3, 2, -1), (5, 5, 2.9)),),
    **entries,
):
    """An LES of wind along x, periodic along y, round `buildings` that are cut out of the mesh."""
    write(case, "system/controlDict", "application pisoFoam;")
    settings = {
        "startFrom": "startTime",
        "startTime": 0,
        "stopAt": "endTime",
        "endTime": 1,
        "deltaT": 0.125,
        "writeControl": "runTime",
        "writeInterval": 0.25,
        "writeFormat": "ascii",
        "writePrecision": 9,
    }
    control(case, **settings | entries)
    _write_physics(case)
    _write_block(case, cells, np.array(size), grading, np.array(origin))
    run(case, "blockMesh")
    if buildings:
        boxes = " ".join(vector(low) + vector(high) for low, high in buildings)
        write(
            case,
            "system/topoSetDict",
            f"actions ({{name air; type cellSet; action new; source boxToCell; boxes ({boxes});}}"
            " {name air; type cellSet; action invert;});",
        )
        run(case, "topoSet")
        run(case, "subsetMesh", "air", "-patch", "ground", "-overwrite")
    _write_initial_fields(case)
    return Path(case)


def snap_to_sphere(case, centre, radius):
    """Cut a sphere out of the mesh with snappyHexMesh, refined once near it."""
    shutil.rmtree(case / "0")
    write(
        case,
        "system/snappyHexMeshDict",
        f"""castellatedMesh true; snap true; addLayers false; mergeTolerance 1e-6;
        geometry {{ dome {{ type searchableSphere; centre {vector(centre)}; radius {radius}; }} }}
        castellatedMeshControls {{
            maxLocalCells 10000000; maxGlobalCells 10000000; minRefinementCells 0; features ();
            nCellsBetweenLevels 1; resolveFeatureAngle 30; allowFreeStandingZoneFaces true;
            refinementSurfaces {{ dome {{ level (1 1); }} }} refinementRegions {{}}
            locationInMesh (0.31 0.32 0.33); }}
        snapControls {{ nSmoothPatch 2; tolerance 2; nSolveIter 10; nRelaxIter 3; }}
        addLayersControls {{}}
        meshQualityControls {{
            #includeEtc "caseDicts/meshQualityDict"
            nSmoothScale 4; errorReduction 0.75; }}""",
    )
    run(case, "snappyHexMesh", "-overwrite")
    _write_initial_fields(case)


def decompose(case, parts=(1, 2, 1), *options):
    write(
        case,
        "system/decomposeParDict",
        f"numberOfSubdomains {np.prod(parts)}; method simple; coeffs {{ n {vector(parts)}; }}",
    )
    run(case, "decomposePar", *options)


def internal_field(path):
    """The cell values of an ASCII field, shaped (cell, component)."""
    text = Path(path).read_text()
    count, body = re.search(r"(?s)internalField\s+nonuniform \S+\s+(\d+)\s*(.*?);", text).groups()
    return np.array(re.sub("[()]", " ", body).split(), dtype=float).reshape(int(count), -1)


def _write_block(case, cells, size, grading, origin):
    corners = [(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
    kinds = {
        "south": "cyclic; neighbourPatch north",
        "north": "cyclic; neighbourPatch south",
        "ground": "wall",
    }
    patches = "\n".join(
        f"{name} {{ type {kinds.get(name, 'patch')}; faces ({face}); }}"
        for name, face in _SIDES.items()
    )
    write(
        case,
        "system/blockMeshDict",
        f"vertices {vector(vector(origin + size * corner) for corner in corners)};\n"
        f"blocks (hex (0 1 2 3 4 5 6 7) {vector(cells)} simpleGrading {vector(grading)});\n"
        f"boundary ({patches});",
    )


def _write_physics(case):
    write(case, "constant/transportProperties", "transportModel Newtonian; nu 1e-4;")
    write(
        case,
        "constant/turbulenceProperties",
        "simulationType LES; LES { LESModel WALE; turbulence on; delta cubeRootVol; }",
    )
    write(
        case,
        "system/fvSchemes",
        """ddtSchemes { default backward; } gradSchemes { default Gauss linear; }
        divSchemes { default Gauss linear; div(phi,U) Gauss LUST grad(U); }
        laplacianSchemes { default Gauss linear corrected; }
        interpolationSchemes { default linear; } snGradSchemes { default corrected; }""",
    )
    write(
        case,
        "system/fvSolution",
        """solvers {
            "p.*" { solver GAMG; smoother DIC; tolerance 1e-6; relTol 0; }
            "U.*" { solver smoothSolver; smoother symGaussSeidel; tolerance 1e-7; relTol 0; } }
        PISO { nCorrectors 2; nNonOrthogonalCorrectors 0; }""",
    )


def _write_initial_fields(case):
    held, free = "type fixedValue; value $internalField;", "type zeroGradient;"
    fields = {
        "U": ("Vector", "0 1 -1", "(1 0.2 0)", "type noSlip;", held, free, "type slip;"),
        "p": ("Scalar", "0 2 -2", "0", free, free, held, free),
        "nut": ("Scalar", "0 2 -1", "0", free, free, free, free),
    }
    for name, (kind, units, value, wall, west, east, top) in fields.items():
        write(
            case,
            f"0/{name}",
            f"""dimensions [{units} 0 0 0 0];\ninternalField uniform {value};\nboundaryField {{
            #includeEtc "caseDicts/setConstraintTypes"
            wall {{ {wall} }} west {{ {west} }} east {{ {east} }} top {{ {top} }} }}""",
            f"vol{kind}Field",
        )


def keep_only_processors(case):
    """Remove the reconstructed times but for 0, as in a case that was solved in parallel."""
    for folder in Path(case).glob("[0-9]*"):
        if folder.name != "0":
            shutil.rmtree(folder)


def edit(path, old, new):
    text, count = re.subn(old, new, Path(path).read_text(), count=1, flags=re.DOTALL)
    assert count
    Path(path).write_text(text)


def frames_of(data):
    return np.stack([data.frame(index) for index in range(data.frame_count())])


def solids_of(data):
    return data.read_static((slice(None),) * 3)[0] > 0


def centres_of(data):
    return np.stack(np.meshgrid(*data.grid.coordinates, indexing="ij"))


def snapshot(folder):
    """Every file and folder, to show that nothing changed."""
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}
