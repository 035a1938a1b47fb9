"""The paper's ablations: Tables 2, 3 and 7 to 9, and Figures 4(b) and 5."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.paper.studies.figures import ERROR, Points, chart
from scalesplit.paper.studies.folder import Outcome, StudyFolder
from scalesplit.paper.studies.rows import Result, Row, Training, run_name, share
from scalesplit.paper.studies.tables import LEGEND, Group, failures
from scalesplit.paper.studies.variants import (
    COARSE_INPUT,
    REFERENCE,
    TITLES,
    patched_parent,
    variants,
)
from scalesplit.report.content import Cell, Section, Table
from scalesplit.training.recipes.recipe import Recipe, flattened

OVERLAPS = (0, 20, 33, 43, 50)
PARENT_OVERLAPS = (0, 33, 50)
SWAP, TOLD_TARGET = "parent-on-", "told-target"


def ablate(data: Dataset, out: str | Path, **options: Any) -> Outcome:
    """Vary the paper's method in the folder `out`; `options` are the command's.

    Variants train on the smallest of `fractions`. The condition and the Parent swap use them all.
    """
    study = StudyFolder("ablate", data, out, **options)
    if len({part.shape for part in data.parts}) > 1:
        raise ScaleSplitError(
            f"The cases of {data.name} differ in extent, but the paper's networks are tied to one "
            "grid; ablate on cases of one extent."
        )
    terms, recipe = study.terms, study.earlier.reference if study.earlier else None
    if recipe is None:
        recipe = study.recipe(f"paper-{terms.published}" if terms.published else "paper")
    rows = [row for seed in study.seeds for row in _rows(study, recipe, seed)]
    study.require_known(list(dict.fromkeys(row.method for row in rows)))
    study.begin(recipe)
    return study.run([row for row in rows if study.wants(row.method)], summarize)


def _rows(study: StudyFolder, reference: Recipe, seed: int) -> Iterator[Row]:
    shape = study.data.shape
    changes = variants(reference, shape) | {"parent": {"child": None}}
    row, least = functools.partial(Row, seed=seed), study.fractions[0]

    def training(method: str, fraction: float) -> Training:
        recipe = reference.with_settings(changes[method] | {"data_fraction": fraction})
        # A stage gets the same time in every variant that has it.
        part = recipe.total_share / reference.total_share
        return Training(
            run=run_name(method, fraction, seed),
            recipe="paper",
            settings=flattened(recipe.model_dump(mode="json")),
            minutes=study.terms.minutes and study.terms.minutes * part,
            shares_stages=True,
        )

    for method in TITLES:
        if method in changes:
            yield row(method=method, fraction=least, training=training(method, least))
    trained = functools.partial(row, fraction=least, training=training(REFERENCE, least))
    for percent in OVERLAPS:
        yield trained(method=f"overlap-{percent}", overlap=percent / 100)
    for percent in PARENT_OVERLAPS if patched_parent(reference, shape) else ():
        yield trained(method=f"parent-overlap-{percent}", parent_overlap=percent / 100)
    for fraction in study.fractions[1:]:
        yield row(method=REFERENCE, fraction=fraction, training=training(REFERENCE, fraction))
    for fraction in study.fractions:
        yield row(method=COARSE_INPUT, fraction=fraction, training=training(COARSE_INPUT, fraction))
        trained = functools.partial(row, fraction=fraction, training=training(REFERENCE, fraction))
        yield trained(method=TOLD_TARGET, told_target=True)
        for more in study.fractions:
            if more > fraction:
                yield trained(method=f"{SWAP}{more:g}", parent=training("parent", more))


def summarize(results: list[Result]) -> Section:
    section = Section("Ablations", [LEGEND, *failures(results)])
    persistence = Group(results).mean("persistence_nmse")
    if persistence:
        section.notes.append(f"Persistence has a one-step error of {1e3 * persistence:.3g}.")
    fractions = sorted({result.fraction for result in results})
    if results:
        _variants(section, results, fractions[0])
        _overlaps(section, results, fractions[0])
        _conditions(section, results, fractions, persistence)
        _swaps(section, results, fractions)
    section.tables = {name: table for name, table in section.tables.items() if table.rows}
    return section


def _change(group: Group, reference: Group) -> Cell:
    """In percent, if both rows support a verdict."""
    error, base = group.mean(), reference.mean()
    return 100 * (error / base - 1) if group.sound and reference.sound and error and base else None


def _variants(section: Section, results: list[Result], fraction: float) -> None:
    reference = Group.of(results, REFERENCE, fraction)
    rows = [
        [method, title, group.error(), _change(group, reference), group.mean("updates")]
        for method, title in TITLES.items()
        if (group := Group.of(results, method, fraction))
    ]
    columns = ["method", "variant", "one step", "change, %", "updates"]
    section.tables["variants"] = Table(f"Variants, on {share(fraction)} of the data", columns, rows)


def _overlaps(section: Section, results: list[Result], fraction: float) -> None:
    for role, prefix, percents in (
        ("Child", "overlap", OVERLAPS),
        ("Parent", "parent-overlap", PARENT_OVERLAPS),
    ):
        costs = f"{role.lower()}_cells", "seconds_per_frame"
        rows = [
            [percent, group.error(), *map(group.mean, costs)]
            for percent in percents
            if (group := Group.of(results, f"{prefix}-{percent}", fraction))
        ]
        columns = ["overlap, %", "one step", "cells predicted, ×", "one frame, s"]
        section.tables[prefix] = Table(f"Overlap of the {role}'s patches", columns, rows)


def _conditions(
    section: Section, results: list[Result], fractions: list[float], persistence: float | None
) -> None:
    titles = {REFERENCE: "Parent's forecast", COARSE_INPUT: "coarse input"}
    groups = {
        fraction: [Group.of(results, method, fraction) for method in titles]
        for fraction in fractions
        if Group.of(results, COARSE_INPUT, fraction)
    }
    rows = [
        [share(fraction), told.error(), untold.error(), _change(untold, told)]
        for fraction, (told, untold) in groups.items()
    ]
    title = "What the Child is told"
    section.tables["condition"] = Table(title, ["data", *titles.values(), "change, %"], rows)
    series = {
        name: [
            (fraction, error) for fraction in groups if (error := groups[fraction][index].mean())
        ]
        for index, name in enumerate(titles.values())
    }
    if any(series.values()):
        section.figures["condition"] = chart(title, "share of the data", ERROR, series, persistence)


def _swaps(section: Section, results: list[Result], fractions: list[float]) -> None:
    swapped = {float(r.method.removeprefix(SWAP)) for r in results if r.method.startswith(SWAP)}
    rows: list[list[Cell]] = []
    series: dict[str, Points] = {}
    for fraction in fractions:
        own = Group.of(results, REFERENCE, fraction)
        groups = {share(fraction): own}
        groups |= {
            share(m): Group.of(results, f"{SWAP}{m:g}", fraction)
            for m in sorted(swapped)
            if m > fraction
        }
        groups["coarse target"] = Group.of(results, TOLD_TARGET, fraction)
        rows += [
            [share(fraction), parent, group.error(), _change(group, own), group.mean("storage")]
            for parent, group in groups.items()
            if group
        ]
        points = [(group.mean("storage"), group.mean()) for group in groups.values()]
        series[f"Child on {share(fraction)}"] = [(x, y) for x, y in points if x and y]
    columns = ["Child's data", "Parent's data", "one step", "change, %", "storage"]
    title = "A fixed Child with other Parents"
    section.tables["parent-swap"] = Table(title, columns, rows if len(rows) > 1 else [])
    if swapped and any(series.values()):
        section.figures["parent-swap"] = chart(title, "share of the full storage", ERROR, series)
