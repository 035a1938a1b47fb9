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
from scalesplit.errors import ScaleSplitError
from scalesplit.execution import storage
from scalesplit.execution.workspace import Workspace
from scalesplit.hardware import choose_device
from scalesplit.memory import Budget
from scalesplit.model.executor import SUM_BLOCK
from scalesplit.paper.studies import worker
from scalesplit.paper.studies.measuring import Job
from scalesplit.paper.studies.rows import Plan, Result, Row, Terms, share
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


class Outcome(NamedTuple):
    """Every row in the folder, those of earlier commands too."""

    results: list[Result]
    markdown: str


class Study:
    def __init__(
        self,
        kind: Literal["compare", "ablate"],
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
            raise ScaleSplitError(f"`{kind}` needs full-resolution data that are stored in files.")
        planning.require_positive(minutes)
        if not all(0 < fraction <= 1 for fraction in fractions or ()):
            raise ScaleSplitError("--fractions must be above 0 and at most 1.")
        if not 0 < len(seeds) <= MOST_SEEDS or not 0 <= min(seeds) <= max(seeds) < 2**32:
            raise ScaleSplitError(f"--seeds takes 1 to {MOST_SEEDS} seeds from 0 to {2**32 - 1}.")
        self.data, self.origin, self.memory = data, data.origin, memory
        self.folder = Path(out).expanduser().absolute()
        self.only, self.seeds = only, list(dict.fromkeys(seeds))
        self.fractions = sorted(set(fractions or FRACTIONS))
        self.workspace = Workspace(Budget(memory), choose_device(device))
        self.split = splits.split_pairs(data)
        self.terms = Terms(
            study=kind,
            data_fingerprint=splits.fingerprint(data, self.split),
            minutes=minutes or (None if published else MINUTES),
            published=published,
            steps=steps or (2 if published == "mhd64" else 15),
            settings=flattened(settings or {}),
        )
        self.budget = TrainingBudget.of(data, self.split, minutes or MINUTES, self.workspace)
        self.earlier = self._earlier_plan()

    def require_known(self, methods: Sequence[str]) -> None:
        for pattern in self.only or ():
            if not fnmatch.filter(methods, pattern.lower()):
                close = difflib.get_close_matches(pattern.lower(), methods, 1)
                advice = (
                    f"did you mean {close[0]}?" if close else f"choose from {', '.join(methods)}."
                )
                raise ScaleSplitError(f"There is no method '{pattern}' here; {advice}")

    def wants(self, method: str) -> bool:
        return any(fnmatch.fnmatch(method, pattern.lower()) for pattern in self.only or ["*"])

    def recipe(self, name: str) -> Recipe:
        """Sized for a row, with the study's settings."""
        return planning.recipe_for(name, self.budget).with_settings(self.terms.settings)

    def begin(self, reference: Recipe | None = None) -> None:
        if self.earlier is None:
            require_trainable(self.data, 8 * SUM_BLOCK)
            storage.write_json(self.folder / PLAN_FILE, Plan(terms=self.terms, reference=reference))

    def run(self, rows: Iterable[Row], summarize: Callable[[list[Result]], Section]) -> Outcome:
        """Rows that failed before are tried again. The tables are rewritten after every row."""
        done = {(r.method, r.fraction, r.seed) for r in self.results() if r.finished}
        wanted = [
            row
            for row in rows
            if (row.method, row.fraction, row.seed) not in done and self.wants(row.method)
        ]
        for place, row in enumerate(wanted, start=1):
            title = f"{row.method} on {share(row.fraction)} of the data, seed {row.seed}"
            note(f"Row {place} of {len(wanted)}: {title}")
            job = Job(
                row=row,
                folder=self.folder,
                origin=self.origin,
                steps=self.terms.steps,
                memory=self.memory,
                device=str(self.workspace.device),
            )
            worker.run_apart(job)
            result = storage.read_json(worker.result_path(self.folder, row.name), Result)
            error = (
                f"one-step NMSE {number(result.one_step_nmse)}" if result.finished else result.note
            )
            note(f"{result.status.capitalize()}: {error}\n")
            self._write(summarize, figures=False)
        return self._write(summarize, figures=True)

    def results(self) -> list[Result]:
        paths = sorted((self.folder / "rows").glob("[!.]*.json"))
        return [storage.read_json(path, Result) for path in paths]

    def _write(self, summarize: Callable[[list[Result]], Section], figures: bool) -> Outcome:
        results = self.results()
        columns = [name for name in Result.model_fields if name != "gib_by_batch"]
        cells = [[getattr(result, name) for name in columns] for result in results]
        # Programs read this one, and many would take Excel's mark for part of the first name.
        plain = as_csv(Table("", columns, cells)).removeprefix(codecs.BOM_UTF8)
        write(self.folder / "results.csv", plain)
        section = summarize(results)
        budget = f"{self.terms.minutes:g} minutes a row" if self.terms.minutes else "full schedules"
        section.notes.insert(0, f"Tested on {splits.describe(self.split.test)}; {budget}.")
        for name, table in section.tables.items():
            write(self.folder / f"{name}.csv", as_csv(table))
        for name, figure in section.figures.items() if figures else ():
            write(self.folder / f"{name}.png", png(figure))
        text = markdown(section)
        write(self.folder / "results.md", text.encode())
        return Outcome(results, text)

    def _earlier_plan(self) -> Plan | None:
        folder = self.folder
        if not (folder / PLAN_FILE).exists():
            if folder.is_file() or any(folder.glob("[!.]*")):
                raise ScaleSplitError(f"{folder} exists and is not a study; choose another --out.")
            return None
        plan = storage.read_json(folder / PLAN_FILE, Plan)
        if what := plan.terms.difference_from(self.terms, data_fingerprint="other data"):
            raise ScaleSplitError(f"{folder} holds rows with {what}; choose another --out.")
        return plan
