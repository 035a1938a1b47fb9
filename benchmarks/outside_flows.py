"""Two flows from other people's solvers, each as a training record and a long reference.

    python benchmarks/outside_flows.py fluidsim FOLDER     (pip install fluidsim fluidfft pyfftw)
    python benchmarks/outside_flows.py convection FOLDER   (Dedalus 3, from conda-forge)

Each runs in its solver's own environment, needs nothing of ours, and writes the solver's own files
to FOLDER/NAME and FOLDER/NAME-reference. The reference is the same run, later.
"""

import logging
import math
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

TRAINING_FRAMES = 200
# A reference keeps one frame in so many, since its neighbours add little to a mean.
REFERENCE_STRIDE = 4


def fluidsim(folder: Path, frames: int = 4000) -> None:
    """32³ turbulence under a random force that is correlated in time, with frames 0.2 apart."""
    os.environ["FLUIDSIM_PATH"] = scratch = tempfile.mkdtemp(dir=folder)
    from fluidsim.solvers.ns3d.solver import Simul

    np.random.seed(1)  # noqa: NPY002, as fluidsim draws from the global generator
    params = Simul.create_default_params()
    params.oper.nx = params.oper.ny = params.oper.nz = 32
    params.oper.Lx = params.oper.Ly = params.oper.Lz = 2 * math.pi
    params.oper.type_fft = "fft3d.with_pyfftw"
    params.nu_2 = 0.012
    params.init_fields.type = "noise"
    params.init_fields.noise.length, params.init_fields.noise.velo_max = 2.0, 2.5
    params.forcing.enable, params.forcing.type, params.forcing.forcing_rate = True, "tcrandom", 0.1
    params.forcing.nkmin_forcing, params.forcing.nkmax_forcing = 1, 2
    params.forcing.key_forced = ["vt_fft", "vp_fft"]
    params.time_stepping.USE_CFL, params.time_stepping.deltat0 = False, 0.04
    params.output.periods_print.print_stdout = 0
    run = Simul(params)
    run.time_stepping.prepare_main_loop()

    def record(name: str, count: int, steps: int) -> None:
        (folder / name).mkdir(exist_ok=True)
        for _ in range(count):
            for _ in range(steps):
                run.time_stepping.one_time_step()
            run.output.phys_fields.save()
            newest = max(Path(run.output.path_run).glob("state_phys*"))
            newest.rename(folder / name / newest.name)

    for _ in range(600):
        run.time_stepping.one_time_step()
    record("fluidsim", TRAINING_FRAMES, 5)
    record("fluidsim-reference", frames // REFERENCE_STRIDE, 5 * REFERENCE_STRIDE)
    shutil.rmtree(scratch)


def convection(folder: Path, frames: int = 1000) -> None:
    """Rayleigh-Bénard convection at Ra = 1e5 and Pr = 1 between no-slip walls, on 24³ points."""
    import dedalus.public as d3

    logging.disable(logging.INFO)
    coordinates = d3.CartesianCoordinates("x", "y", "z")
    space = d3.Distributor(coordinates, dtype=np.float64)
    across = [d3.RealFourier(coordinates[axis], 24, (0, 2), dealias=1.5) for axis in "xy"]
    upright = d3.ChebyshevT(coordinates["z"], 24, (0, 1), dealias=1.5)
    bases = (*across, upright)
    p, b = (space.Field(name=name, bases=bases) for name in ("pressure", "buoyancy"))
    u = space.VectorField(coordinates, name="velocity", bases=bases)
    taus = {"tau_p": space.Field()}
    taus |= {name: space.Field(bases=across) for name in ("tau_b1", "tau_b2")}
    taus |= {name: space.VectorField(coordinates, bases=across) for name in ("tau_u1", "tau_u2")}
    up = coordinates.unit_vector_fields(space)[2]

    def lift(tau):
        return d3.Lift(tau, upright.derivative_basis(1), -1)

    names = {"p": p, "b": b, "u": u, "up": up, "lift": lift, "nu": 1e5**-0.5, **taus}
    names["grad_u"] = d3.grad(u) + up * lift(taus["tau_u1"])
    names["grad_b"] = d3.grad(b) + up * lift(taus["tau_b1"])
    problem = d3.IVP([p, b, u, *taus.values()], namespace=names)
    for equation in (
        "trace(grad_u) + tau_p = 0",
        "dt(b) - nu*div(grad_b) + lift(tau_b2) = -u@grad(b)",
        "dt(u) - nu*div(grad_u) + grad(p) - b*up + lift(tau_u2) = -u@grad(u)",
        *("b(z=0) = 1", "b(z=1) = 0", "u(z=0) = 0", "u(z=1) = 0", "integ(p) = 0"),
    ):
        problem.add_equation(equation)
    solver = problem.build_solver(d3.SBDF2)
    z = space.local_grid(upright)
    b.fill_random("g", seed=1, distribution="normal", scale=0.3)
    b["g"] = b["g"] * z * (1 - z) + 1 - z
    step, steps_a_frame = 0.025, 12

    def record(name: str, count: int, steps: int) -> None:
        files = solver.evaluator.add_file_handler(folder / name, iter=steps)
        files.add_task(b)
        files.add_task(u)
        for _ in range(count * steps):
            solver.step(step)
        solver.evaluator.handlers.remove(files)

    for _ in range(1200):
        solver.step(step)
    record("convection", TRAINING_FRAMES, steps_a_frame)
    record("convection-reference", frames // REFERENCE_STRIDE, steps_a_frame * REFERENCE_STRIDE)


if __name__ == "__main__":
    destination = Path(sys.argv[2]).resolve()
    destination.mkdir(parents=True, exist_ok=True)
    {"fluidsim": fluidsim, "convection": convection}[sys.argv[1]](destination)
