"""A study's folder: running the rows that it lacks, and writing what it has."""

import codecs
import difflib
import fnmatch
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from scalesplit.data import splits
from scalesplit.data.checks import require_trainable
from scalesplit.data.dataset import Dataset
from scalesplit.data.provenance import digest
from scalesplit.errors import ScaleSplitError
from scalesplit.execution import storage
from scalesplit.execution.workspace import Workspace
from scalesplit.files import user_path
from scalesplit.hardware import choose_device
from scalesplit.memory import Budget
from scalesplit.model.executor import SUM_BLOCK
from scalesplit.paper.studies import own_networks, worker
from scalesplit.paper.studies.measuring import Job
from scalesplit.paper.studies.rows import Kind, Plan, Result, Row, Terms, share
from scalesplit.paper.studies.stopwatch import hardware
from scalesplit.paper.studies.tables import markdown
from scalesplit.progress import note
from scalesplit.report.content import Section, Table, number
from scalesplit.report.document import png, write
from scalesplit.report.export import as_csv
from scalesplit.training.recipes import planning
from scalesplit.training.recipes.budget import TrainingBudget
from scalesplit.training.recipes.recipe import Recipe, flattened

PLAN_FILE = "study.json"
MINUTES = 5.0
FRACTIONS = (0.125, 0.25, 0.5, 1.0)
MOST_SEEDS = 100
BEGUN_EARLIER = "Version 0.1.0 began this study, and the rows that it began keep its recipes."


class Outcome(NamedTuple):
    """Every row in the folder, those of earlier commands too."""

    results: list[Result]
    markdown: str


class StudyFolder:
    def __init__(
        self,
        kind: Kind,
        data: Dataset,
        out: str | Path,
        *,
        minutes: float | None = None,
        only: Sequence[str] | None = None,
        fractions: Sequence[float] | None = None,
        seeds: Sequence[int] = (0,),
        published: Literal["mhd64", "jhtdb256"] | None = None,
        steps: int | None = None,
        settings: Mapping[str, Any] | None = None,
        memory: str | int | None = None,
        device: str | torch.device = "auto",
    ) -> None:
        if data.origin is None or data.fine_shape is not None:
            raise ScaleSplitError("A study needs full-resolution data that are stored in files.")
        if steps is not None and steps < 1:
            raise ScaleSplitError(f"A rollout needs at least one step, not {steps}.")
        planning.require_positive(minutes)
        if not all(0 < fraction <= 1 for fraction in fractions or ()):
            raise ScaleSplitError("--fractions must be above 0 and at most 1.")
        if not 0 < len(seeds) <= MOST_SEEDS or not 0 <= min(seeds) <= max(seeds) < 2**32:
            raise ScaleSplitError(f"--seeds takes 1 to {MOST_SEEDS} seeds from 0 to {2**32 - 1}.")
        self.data, self.origin, self.memory = data, data.origin, memory
        self.folder = user_path(out).absolute()
        self.only, self.seeds = only, list(dict.fromkeys(seeds))
        self.fractions = sorted(set(fractions or FRACTIONS))
        self.workspace = Workspace(Budget(memory), choose_device(device))
        self.split = splits.split_pairs(data)
        parameters = [sorted(data.parameters(n).items()) for n in range(data.trajectory_count)]
        inputs = parameters, data.forcing_channels, data.static_channels
        self.terms = Terms(
            study=kind,
            data_fingerprint=splits.fingerprint(data, self.split),
            minutes=minutes or (None if published else MINUTES),
            published=published,
            steps=steps or (2 if published == "mhd64" else 15),
            settings=flattened(settings or {}),
            inputs=digest(repr(inputs).encode()),
            hardware=hardware(self.workspace.device) if kind == "work-precision" else None,
        )
        self.budget = TrainingBudget.of(data, self.split, minutes or MINUTES, self.workspace)
        self.earlier = self._earlier_plan()

    def require_known(self, methods: Sequence[str]) -> None:
        for pattern in self.only or ():
            if not fnmatch.filter(map(str.lower, methods), pattern.lower()):
                close = difflib.get_close_matches(pattern.lower(), methods, 1)
                advice = (
                    f"did you mean {close[0]}?" if close else f"choose from {', '.join(methods)}."
                )
                raise ScaleSplitError(f"There is no method '{pattern}' here; {advice}")

    def wants(self, method: str) -> bool:
        return any(fnmatch.fnmatch(method.lower(), each.lower()) for each in self.only or ["*"])

    def recipe(self, name: str) -> Recipe:
        """Sized for a row, with the study's settings."""
        return planning.recipe_for(name, self.budget).with_settings(self.terms.settings)

    def begin(self, reference: Recipe | None = None, networks: Sequence[str] = ()) -> None:
        """`networks` are the user's own that get rows."""
        if self.earlier is None:
            require_trainable(self.data, 8 * SUM_BLOCK)
        plan = self.earlier or Plan(terms=self.terms, reference=reference)
        digests = own_networks.code_digests(networks)
        for name in {result.method for result in self.results() if result.finished} & set(networks):
            if plan.networks.get(name) != digests[name]:
                raise ScaleSplitError(
                    f"{self.folder} holds rows of another version of the network '{name}'; "
                    "register this one under another name, or choose another --out."
                )
        plan = plan.model_copy(update={"networks": plan.networks | digests})
        if self._only_solved():
            plan = plan.model_copy(update={"terms": self.terms})
        if plan != self.earlier:
            storage.write_json(self.folder / PLAN_FILE, plan)

    def run(self, rows: Iterable[Row], summarize: Callable[[list[Result]], Section]) -> Outcome:
        """Rows that failed before are tried again. The tables are rewritten after every row."""
        done = {(r.method, r.fraction, r.seed) for r in self.results() if r.finished}
        wanted = [row for row in rows if (row.method, row.fraction, row.seed) not in done]
        if wanted and self.split != splits.split_pairs(self.data):
            raise ScaleSplitError(
                f"{self.folder} was begun by version 0.1.0, which did not hold out whole cases, so "
                "new rows would be tested on other frames than its own; choose another --out."
            )
        for place, row in enumerate(wanted, start=1):
            title = f"{row.method} on {share(row.fraction)} of the data, seed {row.seed}"
            note(f"Row {place} of {len(wanted)}: {title}")
            job = Job(
                study=self.terms.study,
                row=row,
                folder=self.folder,
                origin=self.origin,
                steps=self.terms.steps,
                memory=self.memory,
                device=str(self.workspace.device),
            )
            # A solver needs less time than a new process does to start.
            here = row.resolution is not None or own_networks.may_be_used_by(row)
            (worker.run_here if here else worker.run_apart)(job)
            result = storage.read_json(worker.result_path(self.folder, row.name), Result)
            note(f"{result.status.capitalize()}: {_in_brief(result)}\n")
            self._write(summarize, figures=False)
        return self._write(summarize, figures=True)

    def results(self) -> list[Result]:
        paths = sorted((self.folder / "rows").glob("[!.]*.json"))
        return [storage.read_json(path, Result) for path in paths]

    def _write(self, summarize: Callable[[list[Result]], Section], figures: bool) -> Outcome:
        results = self.results()
        columns = [name for name in Result.model_fields if name not in ("gib_by_batch", "points")]
        cells = [[getattr(result, name) for name in columns] for result in results]
        # Programs read this one, and many would take Excel's mark for part of the first name.
        plain = as_csv(Table("", columns, cells)).removeprefix(codecs.BOM_UTF8)
        write(self.folder / "results.csv", plain)
        section = summarize(results)
        budget = f"{self.terms.minutes:g} minutes a row" if self.terms.minutes else "full schedules"
        terms = f"timed on {self.terms.hardware}" if self.terms.hardware else budget
        section.notes.insert(0, f"Tested on {splits.describe(self.split.test)}; {terms}.")
        if self.earlier and self.earlier.terms.inputs is None:
            section.notes.insert(1, BEGUN_EARLIER)
        for name, table in section.tables.items():
            write(self.folder / f"{name}.csv", as_csv(table))
        for name, figure in section.figures.items() if figures else ():
            write(self.folder / f"{name}.png", png(figure))
        text = markdown(section)
        write(self.folder / "results.md", text.encode())
        return Outcome(results, text)

    def _only_solved(self) -> bool:
        """Until a surrogate is trained, the training's time and settings may still change."""
        return self.terms.study == "work-precision" and not (self.folder / "runs").exists()

    def _earlier_plan(self) -> Plan | None:
        folder = self.folder
        if not (folder / PLAN_FILE).exists():
            if folder.is_file() or any(folder.glob("[!.]*")):
                raise ScaleSplitError(f"{folder} exists and is not a study; choose another --out.")
            return None
        plan = storage.read_json(folder / PLAN_FILE, Plan)
        stored, alike = plan.terms, dict[str, Any]()
        if stored.inputs is None:
            alike["inputs"] = None
            if stored.data_fingerprint != self.terms.data_fingerprint and splits.has_fingerprint(
                self.data, self.split, stored.data_fingerprint
            ):
                alike["data_fingerprint"] = stored.data_fingerprint
                self.split = splits.split_pairs(self.data, by_case=False)
        if self._only_solved():
            alike |= {"minutes": stored.minutes, "settings": stored.settings}
        if what := stored.difference_from(
            self.terms.model_copy(update=alike),
            data_fingerprint="other data",
            inputs="other parameters, forcing or static inputs",
        ):
            raise ScaleSplitError(f"{folder} holds rows with {what}; choose another --out.")
        return plan


def _in_brief(result: Result) -> str:
    if result.points:
        setting, error, seconds = dict(result.points[0]).values()
        return f"NMSE {number(error)} in {number(seconds)} s ({setting})"
    return result.note or f"one-step NMSE {number(result.one_step_nmse)}"
