"""Settling the order of the spatial axes, and which unnamed channels are the velocity."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from scalesplit.data.inference.divergence import NEARLY_FREE
from scalesplit.data.inference.geometry import sample_gradients
from scalesplit.data.naming import Source
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers import raw
from scalesplit.data.readers.contents import Contents, Variable
from scalesplit.data.readers.raw_array import RawArray
from scalesplit.data.storage.store import Store
from scalesplit.errors import ScaleSplitError

Groups = Sequence[Sequence[Contents]]

_ORDERS = ("xyz", "zyx", "yxz", "xzy", "yzx", "zxy")
# Compressible or coarsely sampled flows are not divergence-free, but still lean one way.
_LEANING = 0.7


class _Trial(NamedTuple):
    divergence: float
    order: str
    vector: tuple[Source, ...]


def infer_axes(name: str, groups: Groups, options: ReadOptions) -> tuple[Store, str | None]:
    """The store, and what must still be said before its grid can be trusted."""
    given = "".join(axis for axis in options.axes or "" if axis in "xyz")
    labelled = all(file.labelled for files in groups for file in files)
    stores = _fitting(name, groups, options, [given] if given or labelled else _ORDERS)
    first = next(stores)
    store = first[1]
    unnamed = _unnamed_triples(store)
    if not unnamed and (given or labelled):
        return store, None
    fitting: dict[str, Store] = {}
    trials: list[_Trial] = []
    for order, store in itertools.chain([first], stores):
        fitting[order] = store
        trials += _trials(store, order, unnamed)
        if any(trial.divergence < NEARLY_FREE / 2 for trial in trials):
            break
    best = _winner(trials)
    order = next(iter(fitting)) if best is None else best.order
    store = fitting[order]
    if best is not None:
        if unnamed:
            store = _with_velocity(store, best.vector)
        if not (given or labelled):
            store.notes.append(
                f"The axes are stored as {order}: in that order the velocity is nearest to "
                f"divergence-free (--axes sets it)."
            )
        return store, None
    if unnamed:
        return store, (
            f"{name} does not name its channels, and no three of them are divergence-free; name "
            "them with --channels (such as u,v,w,p)"
            + ("." if given or labelled else ", and add --axes.")
        )
    ambiguity = (
        f"{name} does not show the order of its axes; add --axes xyz, --axes zyx or the like."
    )
    if store.files[0].format == raw.FORMAT and len(set(store.shape)) > 1:
        raise ScaleSplitError(ambiguity)
    if len(fitting) > 1 and any(field.rank for field in store.moving.fields):
        return store, ambiguity
    reason = "as their coordinates show" if len(fitting) == 1 else "for want of evidence"
    store.notes.append(f"The axes are taken to be stored as {order}, {reason} (--axes sets it).")
    return store, None


def _fitting(
    name: str, groups: Groups, options: ReadOptions, orders: Sequence[str]
) -> Iterator[tuple[str, Store]]:
    """A store for each order that agrees with the lengths of the coordinates."""
    errors = []
    for order in orders:
        try:
            relabelled = [[_relabel(file, order) for file in files] for files in groups]
            store = Store(name, relabelled, options)
        except ScaleSplitError as error:
            errors.append(error)
        else:
            yield order, store
    if len(errors) == len(orders):
        raise errors[0]


def _relabel(file: Contents, order: str) -> Contents:
    """The file with its spatial axes, in stored order, called `order`."""
    stored = "".join(axis for axis in file.variables[0].axes if axis in "xyz")
    if order in ("", stored):
        return file
    # For x, y and z in turn, the axis that had been taken for it.
    sources = ["xyz".index(stored[order.index(axis)]) for axis in "xyz"]

    def moved(values: tuple) -> tuple:
        return tuple(values[source] for source in sources)

    def renamed(variable: Variable) -> Variable:
        axes = variable.axes.translate(str.maketrans(stored, order))
        array = variable.array
        if file.format == raw.FORMAT and isinstance(array, RawArray):
            array = replace(array, shape=tuple(variable.count(axis) for axis in axes))
        staggered, first = moved(variable.staggered), moved(variable.first)
        return replace(variable, axes=axes, array=array, staggered=staggered, first=first)

    changed = replace(file, variables=[renamed(variable) for variable in file.variables])
    if file.labelled:
        changed.coordinates, changed.periodic = moved(file.coordinates), moved(file.periodic)
    return changed


def _unnamed_triples(store: Store) -> list[tuple[Source, ...]]:
    """Runs of three channels that could be the velocity, where none is named."""
    if store.moving.velocity or store.options.fields is not None:
        return []
    return [
        tuple((name, component) for component in range(start, start + 3))
        for name, variable in store.variables.items()
        if variable.channels is None and variable.count("c") > 3 and variable.count("c") != 9
        for start in range(variable.count("c") - 2)
    ]


def _trials(store: Store, order: str, unnamed: list[tuple[Source, ...]]) -> Iterator[_Trial]:
    for vector in filter(None, unnamed or [store.moving.velocity]):
        gradients = sample_gradients(store, vector)
        # Only the plain reading may win by having no divergence terms at all.
        if gradients.is_informative() or (order in ("", "xyz") and not unnamed):
            yield _Trial(gradients.least(), order, vector)


def _winner(trials: list[_Trial]) -> _Trial | None:
    if not trials:
        return None
    best, *others = sorted(trials, key=lambda trial: trial.divergence)
    runner_up = min([trial.divergence for trial in others[:1]] + [1.0])
    return best if best.divergence < _LEANING * runner_up else None


def _with_velocity(store: Store, vector: tuple[Source, ...]) -> Store:
    parts = tuple(f"{name}_{component}" for name, component in vector)
    vectors = {"velocity": parts, **(store.options.vectors or {})}
    store.options = store.options.model_copy(update={"vectors": vectors})
    store.choose_fields()
    store.notes.append(
        f"Channels {', '.join(str(component) for _, component in vector)} are nearest to "
        "divergence-free, and are taken as the velocity (--channels names them)."
    )
    return store
