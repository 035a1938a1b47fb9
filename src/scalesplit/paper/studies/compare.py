"""Our recipes against the six baselines: the paper's Table 1 and its Figures 1, 4 and 17."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.paper.baseline_recipes import BASELINES
from scalesplit.paper.studies import own_networks
from scalesplit.paper.studies import work_precision as racing
from scalesplit.paper.studies.figures import ERROR, Points, chart
from scalesplit.paper.studies.folder import Outcome, StudyFolder
from scalesplit.paper.studies.rows import SOLVER, Result, Row, Training, run_name, share
from scalesplit.paper.studies.solver import has_solver
from scalesplit.paper.studies.tables import LEGEND, Group, failures
from scalesplit.report.content import Cell, Section, Table, counted

OURS = ("default", "paper")
METHODS = (*OURS, *BASELINES)
# The default recipe and users' networks train by time; beside the paper's schedules, this long.
PUBLISHED_MINUTES = 120.0
COSTS = {
    "training_gib": "training memory, GiB",
    "training_seconds": "training, s",
    "seconds_per_frame": "one frame, s",
}


def compare(
    data: Dataset,
    out: str | Path,
    *,
    work_precision: bool = False,
    runs: Sequence[str | Path] = (),
    **options: Any,
) -> Outcome:
    """Train and score the methods alike in the folder `out`; `options` are the command's.

    Every registered network is a method too. Without `fractions`, all run on all and on 1/8 of the
    data, and then all but the four weakest baselines on 1/4 and 1/2. With `work_precision`, the
    default recipe and any finished `runs` race the solver that made the data instead.
    """
    if work_precision:
        runs = [runs] if isinstance(runs, str | Path) else runs
        return racing.work_precision(data, out, runs, **options)
    if runs:
        raise ScaleSplitError("--run adds a finished run to the chart of --work-precision only.")
    study, own = StudyFolder("compare", data, out, **options), own_networks.row_names()
    solver = [SOLVER] if has_solver(data, study.workspace.device) else []
    methods = [*METHODS, *own]
    study.require_known([*methods, *solver])
    for method in filter(study.wants, methods):
        # A mistake in the settings would fail every row.
        study.recipe(_recipe_name(method, study.terms.published))
    study.begin(networks=list(filter(study.wants, own)))
    first = [Row(method=method) for method in filter(study.wants, solver)]
    if options.get("fractions"):
        return study.run([*first, *_rows(study, methods, study.fractions)], summarize)
    least, *between, most = study.fractions
    results = study.run([*first, *_rows(study, methods, [least, most])], summarize).results
    return study.run(_rows(study, [*OURS, *own, *_ranked(results, most)[:2]], between), summarize)


def _recipe_name(method: str, published: str | None) -> str:
    return f"{method}-{published}" if published and method in ("paper", *BASELINES) else method


def _own_methods(results: list[Result]) -> list[str]:
    return sorted({result.method for result in results} - {SOLVER, *METHODS})


def _rows(study: StudyFolder, methods: Iterable[str], fractions: list[float]) -> Iterator[Row]:
    terms = study.terms
    for seed in study.seeds:
        for fraction in reversed(fractions):
            for method in filter(study.wants, methods):
                recipe = _recipe_name(method, terms.published)
                training = Training(
                    run=run_name(method, fraction, seed),
                    recipe=recipe,
                    settings={"data_fraction": fraction, "rollout.segment": None} | terms.settings,
                    minutes=terms.minutes or (PUBLISHED_MINUTES if recipe == method else None),
                )
                first = (seed, fraction) == (study.seeds[0], study.fractions[-1])
                yield Row(
                    method=method,
                    fraction=fraction,
                    seed=seed,
                    training=training,
                    sweeps_batch=first,
                )


def _ranked(results: list[Result], fraction: float) -> list[str]:
    """The baselines that support a verdict, best first."""
    groups = {method: Group.of(results, method, fraction) for method in BASELINES}
    errors = {method: group.mean() or 0 for method, group in groups.items() if group.sound}
    return sorted(errors, key=errors.__getitem__)


def summarize(results: list[Result]) -> Section:
    section = Section("Comparison", [LEGEND, *failures(results)])
    fractions = sorted({r.fraction for r in results if r.method != SOLVER}) or [1.0]
    ends = sorted({fractions[0], fractions[-1]})
    measures = {"one_step_nmse": "one step", "rollout_nmse": "rollout"}
    everyone = Group(results)
    still = [everyone.mean(name) for name in ("persistence_nmse", "rollout_persistence_nmse")]
    rows: list[list[Cell]] = [
        [
            "persistence",
            *[value and 1e3 * value for value in still] * len(ends),
            *[None] * len(COSTS),
        ]
    ]
    for method in (SOLVER, *METHODS, *_own_methods(results)):
        if group := Group.of(results, method):
            parts = [group if method == SOLVER else Group.of(results, method, end) for end in ends]
            errors = [part.error(measure) for part in parts for measure in measures]
            rows.append([method, *errors, *map(group.mean, COSTS)])
    columns = [f"{title}, {share(end)}" for end in ends for title in measures.values()]
    steps = round(everyone.mean("rollout_steps") or 0)
    title = f"Errors and costs; rollouts of {counted(steps, 'step')}"
    section.tables["table"] = Table(title, ["method", *columns, *COSTS.values()], rows)
    for end in ends:
        ours, ranked = Group.of(results, "default", end), _ranked(results, end)
        if ours.sound and ranked:
            ratio = (ours.mean() or 0) / (Group.of(results, ranked[0], end).mean() or 1)
            section.notes.append(
                f"On {share(end)} of the data, the default's one-step error is {ratio:.2f} times "
                f"that of the best baseline, {ranked[0]}."
            )
        for method in _own_methods(results) if ours.sound else ():
            if (theirs := Group.of(results, method, end)).sound:
                ratio = (theirs.mean() or 0) / (ours.mean() or 1)
                section.notes.append(
                    f"On {share(end)} of the data, the one-step error of {method} is {ratio:.2f} "
                    "times the default's."
                )
    _draw(section, [result for result in results if result.finished], fractions, still[0])
    return section


def _draw(
    section: Section, results: list[Result], fractions: list[float], persistence: float | None
) -> None:
    by_data: dict[str, Points] = {}
    by_memory: dict[str, Points] = {}
    by_batch: dict[str, Points] = {}
    for method in (*METHODS, *_own_methods(results)):
        errors = {fraction: Group.of(results, method, fraction).mean() for fraction in fractions}
        by_data[method] = [(fraction, error) for fraction, error in errors.items() if error]
        memory, error = Group.of(results, method).mean("training_gib"), errors[fractions[0]]
        by_memory[method] = [(memory, error)] if memory and error else []
        sweeps = [s for r in results if r.method == method for s in r.gib_by_batch.values()]
        batches = sorted(set.intersection(*map(set, sweeps))) if sweeps else []
        by_batch[method] = [(batch, max(sweep[batch] for sweep in sweeps)) for batch in batches]
    gib, low = COSTS["training_gib"], f"Error and memory, on {share(fractions[0])} of the data"
    for name, title, across, up, series, line in (
        ("error-and-memory", low, gib, ERROR, by_memory, persistence),
        ("error-and-data", "Error and data", "share of the data", ERROR, by_data, persistence),
        ("memory-and-batch", "The largest stage's memory", "batch", gib, by_batch, None),
    ):
        if any(series.values()):
            section.figures[name] = chart(title, across, up, series, line)
