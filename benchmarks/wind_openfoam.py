"""One district by the wind LES and by OpenFOAM's steady k-epsilon model, at 1.5 m.

OpenFOAM's commands must be on the path, with WM_PROJECT_DIR set. FOLDER receives its case, on the
LES's mesh with every second face left out in x and y. Its mean speed is taken as √(U² + 2k).
"""

import argparse
import re
import subprocess
from pathlib import Path

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from scalesplit.wind.pedestrian.learning.district_set import choose_district, example_path
from scalesplit.wind.pedestrian.learning.districts import RESOLUTION
from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.les.approach import UNIT_HEIGHT
from scalesplit.wind.pedestrian.les.mesh import Axis, Mesh
from scalesplit.wind.pedestrian.similarity import SAMPLES, fill_gaps

ITERATIONS = 250
SETTINGS = {
    "system/controlDict": f"""application simpleFoam; startFrom startTime; startTime 0; deltaT 1;
        stopAt endTime; endTime {ITERATIONS}; writeControl timeStep; writeInterval {ITERATIONS};
        libs ("libatmosphericModels.so");""",
    "system/fvSchemes": """ddtSchemes {default steadyState;} gradSchemes {default Gauss linear;}
        divSchemes {default Gauss linear; div(phi,U) bounded Gauss linearUpwind grad(U);
            div(phi,k) bounded Gauss upwind; div(phi,epsilon) bounded Gauss upwind;}
        laplacianSchemes {default Gauss linear orthogonal;} snGradSchemes {default orthogonal;}
        interpolationSchemes {default linear;}""",
    "system/fvSolution": """solvers {p {solver GAMG; smoother GaussSeidel; relTol 0.2;}
            "(U|k|epsilon)" {solver smoothSolver; smoother symGaussSeidel; relTol 0.1;}}
        SIMPLE {consistent yes;} relaxationFactors {equations {U 0.85; ".*" 0.7;}}""",
    "constant/transportProperties": "transportModel Newtonian; nu 1.2e-6;",
    "constant/turbulenceProperties": """simulationType RAS;
        RAS {RASModel kEpsilon; turbulence on; kEpsilonCoeffs {sigmaEps 1.11;}}""",
}


def write(case: Path, name: str, body: str, kind: str = "dictionary") -> None:
    path = case / name
    path.parent.mkdir(parents=True, exist_ok=True)
    header = f"FoamFile {{version 2.0; format ascii; class {kind}; object {path.name};}}"
    path.write_text(f"{header}\n{body}\n")


def run(case: Path, *command: str) -> None:
    with (case / f"log.{command[0]}").open("w") as log:
        subprocess.run(command, cwd=case, stdout=log, check=True)


def write_mesh(case: Path, axes: list[Axis], air: np.ndarray) -> None:
    x, y, z = (axis.faces[[0, -1]] for axis in axes)
    corners = " ".join(
        f"({x[i]} {y[j]} {z[k]})" for k in (0, 1) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))
    )
    counts = " ".join(str(len(axis)) for axis in axes)
    grading = " ".join(f"({' '.join(f'({w} 1 1)' for w in axis.widths)})" for axis in axes)
    blocks = f"""vertices ({corners});
        blocks (hex (0 1 2 3 4 5 6 7) ({counts}) simpleGrading ({grading}));
        boundary (inlet {{type patch; faces ((0 4 7 3));}} outlet {{type patch; faces ((1 2 6 5));}}
            sides {{type patch; faces ((0 1 5 4) (3 7 6 2) (4 5 6 7));}}
            ground {{type wall; faces ((0 3 2 1));}} walls {{type wall; faces ();}});"""
    write(case, "system/blockMeshDict", blocks)
    run(case, "blockMesh")
    cells = np.flatnonzero(air.T)
    listed = f"{len(cells)}({' '.join(map(str, cells))})"
    write(case, "constant/polyMesh/sets/air", listed, "cellSet")
    run(case, "subsetMesh", "air", "-patch", "walls", "-overwrite")


def write_fields(case: Path, roughness: float) -> None:
    rough = f"z0 uniform {roughness}"
    wind = f"flowDir (1 0 0); zDir (0 0 1); Uref 1; Zref {UNIT_HEIGHT}; {rough}; zGround uniform 0"
    inlet, free = "atmBoundaryLayerInlet", "zeroGradient"
    fields = {
        "U": ("0 1 -1", "(1 0 0)", f"{inlet}Velocity; {wind}", free, "noSlip", "noSlip"),
        "p": ("0 2 -2", "0", free, "fixedValue", free, free),
        "k": ("0 2 -2", "0.02", f"{inlet}K; {wind}", free, *["kqRWallFunction"] * 2),
        "epsilon": (
            "0 2 -3",
            "1e-4",
            f"{inlet}Epsilon; {wind}",
            free,
            *["epsilonWallFunction"] * 2,
        ),
        "nut": (
            *("0 2 -1", "0", "calculated", "calculated"),
            *(f"nutkAtmRoughWallFunction; {rough}", "nutkWallFunction"),
        ),
    }
    for name, (units, value, *kinds) in fields.items():
        names = ("sides", "inlet", "outlet", "ground", "walls")
        patches = " ".join(
            f"{patch} {{type {kind}; value uniform {value};}}"
            for patch, kind in zip(names, ["slip", *kinds], strict=True)
        )
        body = f"dimensions [{units} 0 0 0 0]; internalField uniform {value};"
        kind = "volVectorField" if name == "U" else "volScalarField"
        write(case, f"0/{name}", f"{body} boundaryField {{{patches}}}", kind)


def read(case: Path, name: str) -> np.ndarray:
    text = (case / str(ITERATIONS) / name).read_text()
    count, body = re.search(r"List<\w+>\s+(\d+)\s+\((.*?)\n\)", text, re.DOTALL).groups()
    return np.array(re.sub("[()]", "", body).split(), float).reshape(int(count), -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("simulations", type=Path, help="The folder of `train-wind --rebuild`.")
    parser.add_argument("--district", type=int, default=9)
    options = parser.parse_args()
    case = options.folder.expanduser()
    district = choose_district(options.district)
    example = Example.load(example_path(options.simulations.expanduser(), options.district))
    roofs, roughness = example.roofs, example.roughness

    mesh = Mesh.around(roofs.max(axis=(2, 3)))
    axes = [Axis(np.delete(axis.faces, np.s_[1:-1:2])) for axis in (mesh.x, mesh.y)] + [mesh.z]
    heights = district.site.heights.T / RESOLUTION
    samples = (
        np.clip(axis.centres * SAMPLES, 0, count - 1).astype(int)
        for axis, count in zip(axes, heights.shape, strict=False)
    )
    air = mesh.z.centres > heights[np.ix_(*samples)][..., None]
    if not (case / str(ITERATIONS)).exists():
        for name, body in SETTINGS.items():
            write(case, name, body)
        write_mesh(case, axes, air)
        write_fields(case, roughness)
        run(case, "simpleFoam")
    speed = np.zeros(air.shape)
    speed.T[air.T] = np.sqrt((read(case, "U") ** 2).sum(axis=1) + 2 * read(case, "k")[:, 0])

    statistics, streets = example.statistics, example.streets
    plan = fill_gaps(speed[..., 1], ~air[..., 1])
    rans = RegularGridInterpolator([axis.centres for axis in axes[:2]], plan)(
        np.argwhere(streets) + 0.5
    )
    les = statistics[0, 1][streets]
    hits = abs(rans - les) <= np.maximum(0.25 * les, 0.05)
    print(f"{air.sum()} cells; OpenFOAM against the LES in the streets:")
    print(f"correlation {np.corrcoef(rans, les)[0, 1]:.2f}, hit rate {hits.mean():.2f}")
    print(
        f"bias {rans.mean() / les.mean() - 1:+.0%}, error {abs(rans - les).mean() / les.mean():.0%}"
    )


if __name__ == "__main__":
    main()
