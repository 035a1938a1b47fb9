"""Statistics of a long rollout, or of a simulation's own frames, which can stop and resume."""

import json
import math
import signal
import time
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import xarray

from scalesplit.data.dataset import Dataset
from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.physics import scales
from scalesplit.evaluation.physics.profiles import Profiler
from scalesplit.evaluation.statistics import gathering, labelling
from scalesplit.evaluation.statistics.gathering import FlowStatistics, UserFunction
from scalesplit.evaluation.statistics.output import StatisticsFile
from scalesplit.execution import ranks
from scalesplit.execution.surrogate import Surrogate
from scalesplit.execution.workspace import Workspace
from scalesplit.files import user_path
from scalesplit.grid.grid import as_periodicity
from scalesplit.hardware import choose_device
from scalesplit.memory import Budget
from scalesplit.progress import note, progress_bar
from scalesplit.training.interruption import Interruption
from scalesplit.workflows.predict import Forecast, existing_folder
from scalesplit.workflows.sampled_flows import PredictedFlow, SimulatedFlow

STEPS, MOST_STEPS, MOST_MEMBERS = 200, 10_000_000, 1000
# A rollout's spectra, gradients and densities are taken at every so many steps.
EVERY = 7
SECONDS_BETWEEN_CHECKPOINTS = 60.0
CHECKPOINT_SHARE = 0.02


def statistics(
    data: Dataset | str | Path,
    model: Surrogate | str | Path | None = None,
    *,
    out: str | Path | None = None,
    start: int | None = None,
    steps: int | None = None,
    spin_up: int = 0,
    trajectory: int = 0,
    members: int | None = None,
    seed: int = 0,
    average_over: str | None = None,
    every: int | None = None,
    functions: Mapping[str, UserFunction] | None = None,
    extrapolate: bool = False,
    memory: str | int | None = None,
    overwrite: bool = False,
) -> xarray.Dataset:
    """The statistics of `steps` frames that `model` predicts, or without one of the data's own.

    The first `spin_up` frames come on top, and are left out. With `out`, the result is written as
    NetCDF, also on SIGTERM or Ctrl-C; the same call then resumes, and with more `steps` goes on.
    docs/statistics.md describes the options and the variables.
    """
    _require_options(steps, spin_up, members, seed, every, functions or {})
    path = None if out is None else user_path(out)
    scratch = path and existing_folder(path)
    if model is not None:
        forecast = Forecast(
            model,
            data,
            trajectory=trajectory,
            extrapolate=extrapolate,
            memory=memory,
            scratch=scratch,
        )
        flow: SimulatedFlow = PredictedFlow(forecast, -1 if start is None else start, members, seed)
        total = spin_up + (steps or STEPS)
    elif members is not None:
        raise ScaleSplitError("Members are realizations of a model; a simulation has only itself.")
    else:
        data = data if isinstance(data, Dataset) else open_dataset(data)
        workspace = Workspace(Budget(memory), choose_device("cpu"), scratch)
        flow = SimulatedFlow(data, trajectory, start or 0, workspace)
        total = spin_up + (steps or max(data.frame_count(trajectory) - flow.start - spin_up, 1))
    flow.require_steps(total)
    found = _plan(flow, average_over, every or (1 if model is None else EVERY), functions or {})
    file, done = None, 0
    if path is not None:
        request = flow.request() | {
            "--spin-up": spin_up,
            "--average-over": found.kept,
            "--every": found.every,
            "set of functions": sorted(found.functions),
            "--memory, and so another kind of spectrum": found.uses_shells,
        }
        file = StatisticsFile(path, flow.data, request, flow.workspace)
        if done := file.steps_done(total, overwrite=overwrite):
            note(f"Going on after {done} of {total} steps.")
            flow.starts = file.checkpoint.restore(found, flow.starts)
    with Interruption() as interruption:
        done = _gather(flow, found, file, range(done, total), spin_up, interruption)
        result = None
        if found.count:
            result = labelling.as_dataset(found).assign_attrs(
                flow.attributes(),
                spin_up=spin_up,
                complete=int(done == total),
                scalesplit_parameters=json.dumps(flow.data.parameters(trajectory)),
            )
        if file is not None:
            file.finish(result, done, found, flow.starts, goes_on=done < total or bool(flow.starts))
    if done < total:
        resume = f" Repeat the command to resume {path}." if path else ""
        note(f"Stopped after {done} of {total} steps.{resume}")
    # Without a file, what Ctrl-C leaves can only be handed back.
    handed_back = not file and result is not None and interruption.received == signal.SIGINT
    if (done < total or interruption.received) and not handed_back:
        interruption.stop()
    assert result is not None
    return result


def _require_options(
    steps: Any, spin_up: Any, members: Any, seed: Any, every: Any, functions: Any
) -> None:
    for name, value, least, most in (
        ("steps", steps, 1, MOST_STEPS),
        ("spin_up", spin_up, 0, MOST_STEPS),
        ("members", members, 1, MOST_MEMBERS),
        ("seed", seed, 0, 2**32 - 1),
        ("every", every, 1, MOST_STEPS),
    ):
        if value is None and least:
            continue
        if not (isinstance(value, Integral) and least <= int(value) <= most):
            raise ScaleSplitError(
                f"{name} must be a whole number from {least} to {most:,}, not {value!r}."
            )
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise ScaleSplitError("functions must map names to functions of the state.")
    labelling.require_free(functions)


def _plan(
    flow: SimulatedFlow, over: str | None, every: int, functions: Mapping[str, UserFunction]
) -> FlowStatistics:
    first, workspace, fields = flow.first, flow.workspace, flow.data.fields
    grid, profiler = first.grid, Profiler(fields, first, flow.solids)
    kept = gathering.usual_profile(grid, profiler)
    if over is not None:
        try:
            kept = tuple(axis for axis, flag in enumerate(as_periodicity(over)) if not flag)
        except ScaleSplitError:
            raise ScaleSplitError(
                f"--average-over takes axes, such as xy, or none; not {over!r}."
            ) from None
    needed = gathering.profile_bytes(grid, kept, profiler)
    workspace.budget.require(needed, "A profile that is not averaged over more axes")
    if functions:
        needed += 2 * first.dtype.itemsize * first.channels * math.prod(grid.shape)
        workspace.budget.require(needed, "A function of the whole state")
    transform = scales.shell_bytes(grid, first.dtype, flow.solids is not None)
    uses_shells = bool(ranks.least(0 < 1.5 * transform <= workspace.budget.spare - needed))
    workspace.reserve = needed + transform * uses_shells
    return FlowStatistics(grid, fields, profiler, kept, uses_shells, every, functions)


def _gather(
    flow: SimulatedFlow,
    found: FlowStatistics,
    file: StatisticsFile | None,
    steps: range,
    spin_up: int,
    interruption: Interruption,
) -> int:
    """Returns how many steps are done, which is fewer than asked after a signal."""
    done, due = steps.start, time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
    with progress_bar("Gathering statistics") as show:
        for done, (members, name) in enumerate(
            flow.frames(steps.start, steps.stop), steps.start + 1
        ):
            if done > spin_up:
                found.add(members, name)
            show(done / steps.stop)
            if not ranks.least(interruption.received is None):
                break
            if file is not None and (began := ranks.least(time.monotonic() - due)) > 0:
                file.save(done, found, flow.starts)
                cost = time.monotonic() - due - began
                due = time.monotonic() + max(SECONDS_BETWEEN_CHECKPOINTS, cost / CHECKPOINT_SHARE)
    return done
