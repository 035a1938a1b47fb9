"""Inferring the order of the spatial axes, and which unnamed channels are the velocity."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scalesplit.data.fields import VELOCITY
from scalesplit.data.inference.divergence import NEARLY_FREE, Gradients
from scalesplit.data.inference.geometry import SAMPLE_SIDE, stated_coordinates
from scalesplit.data.inference.relabelling import relabel, spatial_order
from scalesplit.data.inference.seams import unrelated_axis
from scalesplit.data.naming import Channels, Source, find_fields, is_geometry, is_velocity
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers import raw
from scalesplit.data.readers.contents import Contents, Variable
from scalesplit.data.storage.boxes import Piece, Values, read_box
from scalesplit.data.storage.layout import GridLayout
from scalesplit.data.storage.store import Store
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import centre

_ORDERS = ("xyz", "zyx", "yxz", "xzy", "yzx", "zxy")
# Compressible or coarsely sampled flows are not divergence-free, but still lean one way.
_LEANING = 0.7


class _Trial(NamedTuple):
    divergence: float
    order: str
    vector: tuple[Source, ...]


def infer_axes(
    name: str, groups: Sequence[Sequence[Contents]], options: ReadOptions
) -> tuple[Store, str | None]:
    """The store, and what must still be said before its grid can be trusted."""
    given = "".join(axis for axis in options.axes or "" if axis in "xyz")
    series = _series(groups[0])
    examples = [arrays[-1] for arrays in series.values()]
    is_known = bool(given) or all(file.labelled for file in examples)
    orders = [given or _order_of_masks(groups[0], examples)] if is_known else _fitting(examples)
    variables = [file.variables[0] for file in examples]
    velocity = Channels.of(find_fields(variables, options.vectors or {})).velocity
    unnamed = [] if velocity or options.fields is not None else _unnamed_triples(variables)
    is_read = options.fields is None or any(map(is_velocity, options.fields))
    candidates = unnamed or [velocity] * bool(velocity and is_read and not is_known)
    best = _winner(list(_trials(series, orders, candidates, options)))
    order, notes = best.order if best else orders[0], []
    if best and unnamed:
        parts = tuple(f"{array}_{component}" for array, component in best.vector)
        options = options.model_copy(
            update={"vectors": {VELOCITY: parts, **(options.vectors or {})}}
        )
        notes.append(
            f"Channels {', '.join(str(component) for _, component in best.vector)} are nearest "
            "to divergence-free, and are taken as the velocity (--channels names them)."
        )
    relabelled = [[relabel(file, order, bool(given)) for file in files] for files in groups]
    store = Store(name, relabelled, options)
    ambiguity = None if best else _ambiguity(store, is_known, len(orders), bool(unnamed))
    if not is_known and ambiguity is None:
        reason = "as their coordinates show" if len(orders) == 1 else "for want of evidence"
        reason = "in which order the velocity is nearest to divergence-free" if best else reason
        notes.append(f"The axes are taken to be stored as {order}, {reason} (--axes sets it).")
    store.notes += notes
    return store, ambiguity


def _ambiguity(store: Store, is_known: bool, orders: int, has_unnamed: bool) -> str | None:
    if has_unnamed:
        return (
            f"{store.name} does not name its channels, and no three of them are divergence-free; "
            f"name them with --channels (such as u,v,w,p){'' if is_known else ', and add --axes'}."
        )
    if is_known:
        return None
    unclear = (
        f"{store.name} does not show the order of its axes; add --axes xyz, --axes zyx or the like."
    )
    if store.files[0].format == raw.FORMAT and len(set(store.shape)) > 1:
        raise ScaleSplitError(unclear)
    region = centre(store.shape, SAMPLE_SIDE)
    axis = unrelated_axis(store.probe(store.sample_frames()[0], store.moving.sources[:4], region))
    if axis is not None:
        return (
            f"{store.name} looks like {store.shape[axis]} samples of a 2D flow: its planes are "
            "smooth, but unrelated to each other. Only 3D grids are read; if it is one, add --axes."
        )
    return unclear if orders > 1 and any(field.rank for field in store.moving.fields) else None


def _series(files: Sequence[Contents]) -> dict[str, list[Contents]]:
    """The arrays of each changing variable, each alone in its contents, the latest last."""
    series = defaultdict(list)
    for file in files:
        for variable in file.variables:
            if not variable.static and not is_geometry(variable.name):
                series[variable.name].append(replace(file, variables=[variable]))

    def stamp(file: Contents) -> float:
        (variable,) = file.variables
        stamps = variable.numbers if variable.times is None else variable.times
        return 0.0 if stamps is None else float(np.max(stamps, initial=0))

    return {name: sorted(arrays, key=stamp) for name, arrays in series.items()}


def _order_of_masks(files: Sequence[Contents], examples: Sequence[Contents]) -> str:
    """Beside labelled fields, an unlabelled mask is stored as they are, if it then fits."""
    own = spatial_order((examples or files)[0])
    for mask in (file for file in files if examples and not file.labelled):
        shape = GridLayout(examples).shape
        fits = (o for o in (own, *_ORDERS) if relabel(mask, o, False).variables[0].shape == shape)
        return next(fits, own)
    return own


def _fitting(examples: Sequence[Contents]) -> list[str]:
    """The orders that agree with the lengths of the coordinates."""
    orders = list(_ORDERS)
    for file in examples:
        lengths = [None if line is None else len(line) for line in file.coordinates]
        placed = {order: relabel(file, order, False).variables[0] for order in orders}
        orders = [
            order
            for order, variable in placed.items()
            if all(
                length is None or abs(size - length) <= on_faces
                for size, length, on_faces in zip(
                    variable.shape, lengths, variable.staggered, strict=True
                )
            )
            or file.labelled
        ]
        if not orders:
            (variable,) = file.variables
            raise ScaleSplitError(
                f"{file.path}: '{variable.name}' is {' × '.join(map(str, variable.array.shape))}, "
                f"which in no order fits its coordinates, of {lengths} points along x, y and z."
            )
    return orders


def _unnamed_triples(variables: Sequence[Variable]) -> list[tuple[Source, ...]]:
    """Runs of three channels that could be the velocity."""
    return [
        tuple((variable.name, component) for component in range(start, start + 3))
        for variable in variables
        if variable.channels is None and variable.count("c") > 3 and variable.count("c") != 9
        for start in range(variable.count("c") - 2)
    ]


def _trials(
    series: Mapping[str, Sequence[Contents]],
    orders: Sequence[str],
    candidates: Sequence[tuple[Source, ...]],
    options: ReadOptions,
) -> Iterator[_Trial]:
    sources = list(dict.fromkeys(source for vector in candidates for source in vector))
    for order in orders if candidates else ():
        values, positions = _sample(series, sources, order, options)
        least = 1.0
        for vector in candidates:
            gradients = Gradients(values[list(map(sources.index, vector))], positions)
            # Only the plain reading may win by having no divergence terms at all.
            if gradients.is_informative() or (order == "xyz" and len(candidates) == 1):
                yield (trial := _Trial(gradients.least(), order, vector))
                least = min(least, trial.divergence)
        if least < NEARLY_FREE / 2:
            return


def _sample(
    series: Mapping[str, Sequence[Contents]],
    sources: Sequence[Source],
    order: str,
    options: ReadOptions,
) -> tuple[Values, list[np.ndarray | None]]:
    """The middle of the latest frame that is not at rest, and the positions of its points."""
    for share in 1.0, 0.5, 0.0:
        chosen = (series[name] for name in dict(sources))
        files = [relabel(a[round(share * (len(a) - 1))], order, bool(options.axes)) for a in chosen]
        layout, frame = GridLayout(files), {}
        for file in files:
            (variable,) = file.variables
            step = round(share * (variable.count("t") - 1))
            frame[variable.name] = [
                Piece(file.path, variable, 0, step, *layout.place(file, variable))
            ]
        region = centre(layout.shape, SAMPLE_SIDE // (1 + (len(sources) > 16)))
        values = read_box(frame, sources, region, (False, False, False), np.nan, np.float64)
        if np.nan_to_num(values).any():
            break
    lines = stated_coordinates(layout.coordinates, layout.shape, options.spacing, files[0].spacing)
    return values, [
        None if line is None else line[span] for line, span in zip(lines, region, strict=True)
    ]


def _winner(trials: list[_Trial]) -> _Trial | None:
    if not trials:
        return None
    best, *others = sorted(trials, key=lambda trial: trial.divergence)
    runner_up = min([trial.divergence for trial in others[:1]] + [1.0])
    return best if best.divergence < _LEANING * runner_up else None
