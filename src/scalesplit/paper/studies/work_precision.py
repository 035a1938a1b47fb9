"""Error against seconds of computing: the surrogate beside the solver that made its data."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.execution import storage
from scalesplit.files import user_path
from scalesplit.paper.studies import race
from scalesplit.paper.studies.figures import Points, chart
from scalesplit.paper.studies.folder import Outcome, StudyFolder
from scalesplit.paper.studies.rows import SOLVER, Point, Result, Row, Training, run_name
from scalesplit.paper.studies.solver import has_solver, own_flow
from scalesplit.paper.studies.tables import failures
from scalesplit.report.content import Cell, Section, Table, counted, number
from scalesplit.training.recipes.budget import Preference
from scalesplit.training.warm_start import WarmStart

FRAMES = 8
LAGS = (1, 2, 4)
WORTHWHILE_GAIN = 0.05
# Where the surrogate is beyond either end of the solver's curve, a speed-up is only a bound.
AT_LEAST, AT_MOST = "at least", "at most"


class Match(NamedTuple):
    """What the solver needs for a given error."""

    seconds: float
    # Its cheapest setting that is at least as accurate.
    setting: str | None
    bound: str = ""


def work_precision(
    data: Dataset, out: str | Path, runs: Sequence[str | Path], **options: Any
) -> Outcome:
    """Finished `runs` join the chart. Beside them, only the points named in `only` are trained."""
    for name in ("fractions", "published"):
        if options.get(name):
            raise ScaleSplitError(f"--work-precision takes no --{name}.")
    if data.lag != 1:
        raise ScaleSplitError("--work-precision takes no --lag; it tries steps of 1, 2 and 4.")
    options["steps"] = frames = options.get("steps") or FRAMES
    study = StudyFolder("work-precision", data, out, **options)
    device = study.workspace.device
    flow = own_flow(data, device)
    if flow is None or not has_solver(data, device):
        raise ScaleSplitError(
            f"--work-precision needs the solver that made {data.name}, and so takes only what "
            "`simulate` wrote, with all of its fields and parameters and no frame skipped."
        )
    race.courses(data, frames)
    trained = list(_trained_rows(study))
    study.require_known([SOLVER, *dict.fromkeys(row.method for row in trained)])
    rows = [Row(method=f"{SOLVER}-{share:g}", resolution=share) for share in flow.resolutions]
    rows += [_reused_row(study, user_path(run).absolute()) for run in runs]
    if study.only or not runs:
        rows += [row for row in trained if study.wants(row.method)]
    study.recipe("default")
    study.begin()
    return study.run(rows, summarize)


def _trained_rows(study: StudyFolder) -> Iterator[Row]:
    terms = study.terms
    for seed, prefer, lag in itertools.product(study.seeds, get_args(Preference), LAGS):
        if terms.steps % lag == 0:
            method = f"{prefer}-lag{lag}"
            training = Training(
                run=run_name(method, 1, seed),
                recipe="default",
                settings=terms.settings,
                minutes=terms.minutes,
                prefer=prefer,
                lag=lag,
            )
            yield Row(method=method, seed=seed, training=training)


def _reused_row(study: StudyFolder, run: Path) -> Row:
    race.entry(storage.load(run, device="cpu"), study.data, study.terms.steps)
    # Named by its weights too, so that a run which was trained further is measured again.
    return Row(method=f"run-{run.name}-{WarmStart(run).digest[:6]}", finished_run=run)


def frontier(points: Sequence[Point], gain: float = 0) -> list[Point]:
    """The settings that are more accurate than every cheaper one by this share, cheapest first."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda point: (point.seconds, point.nmse)):
        if not kept or point.nmse < (1 - gain) * kept[-1].nmse:
            kept.append(point)
    return kept


def match(curve: Sequence[Point], error: float) -> Match:
    """Between two settings the solver is granted a grid in between, by a power law."""
    if error >= curve[0].nmse:
        return Match(curve[0].seconds, curve[0].setting, AT_MOST)
    for rough, fine in itertools.pairwise(curve):
        if fine.nmse <= error:
            way = (
                math.log(error / rough.nmse) / math.log(fine.nmse / rough.nmse) if fine.nmse else 0
            )
            return Match(rough.seconds * (fine.seconds / rough.seconds) ** way, fine.setting)
    return Match(curve[-1].seconds, None, AT_LEAST)


def summarize(results: list[Result]) -> Section:
    section = Section("Work and precision", failures(results))
    if not (finished := [result for result in results if result.finished]):
        return section
    frames, persistence = finished[0].rollout_steps or 1, finished[0].rollout_persistence_nmse or 0
    solvers = [result for result in finished if result.method.startswith(SOLVER)]
    models = [result for result in finished if result not in solvers]
    # A shorter step that gains next to nothing would only make the solver look dearer.
    shown = [point for result in solvers for point in frontier(result.points, WORTHWHILE_GAIN)]
    curve = frontier(shown)
    after = f"after {counted(frames, 'frame')}"
    section.notes += [
        f"Errors are test NMSE ×10⁻³ {after}, where persistence has {number(1e3 * persistence)}. "
        "Seconds are for reaching that frame. Both sides start from the same stored frames, and "
        "know a random force only if the data hold it as forcing.",
        *(f"{result.method}: {result.note}." for result in models if result.note),
    ]
    section.tables["solver"] = Table(
        "The solver",
        ["setting", "error", "seconds"],
        [[p.setting, 1e3 * p.nmse, p.seconds] for p in sorted(shown, key=lambda p: p.seconds)],
    )
    rows: list[list[Cell]] = []
    series: dict[str, Points] = {SOLVER: [(point.seconds, point.nmse) for point in curve]}
    for result in models:
        name = result.method + f", seed {result.seed}" * bool(result.seed)
        series[name] = [(point.seconds, point.nmse) for point in result.points]
        for point in result.points:
            verdict: list[Cell] = ["no better than persistence", None, None, None]
            if point.nmse < persistence:
                verdict = _verdict(point, curve, result.training_seconds or 0, frames)
            costs = point.seconds, result.training_seconds
            rows.append([name, point.setting, 1e3 * point.nmse, *costs, *verdict])
    columns = ["method", "setting", "error", "seconds", "training, s", "solver that is as accurate"]
    columns += ["its seconds at this error", "speed-up", "frames until training has paid"]
    if rows:
        section.tables["surrogate"] = Table("The surrogate", columns, rows)
    section.figures["work-precision"] = chart(
        section.title, "seconds of computing", f"test NMSE {after}", series, persistence
    )
    return section


def _verdict(point: Point, curve: Sequence[Point], training: float, frames: int) -> list[Cell]:
    if not curve:
        return [None] * 4
    seconds, setting, bound = match(curve, point.nmse)
    speed_up, saved = seconds / point.seconds, (seconds - point.seconds) / frames
    payback: Cell = "unknown" if bound == AT_LEAST else "never"
    if saved > 0:
        payback = math.ceil(training / saved)
        payback = f"{AT_LEAST if bound == AT_MOST else AT_MOST} {payback}" if bound else payback
    return [
        setting or "none of those tried",
        seconds,
        f"{bound} {number(speed_up)}" if bound else speed_up,
        payback,
    ]
