"""The user's changes to the constraints that were found."""

import math
from collections.abc import Sequence

from scalesplit.data.constraints.finding import Candidates
from scalesplit.data.constraints.kinds import Bounds, Constraint, Constraints, Divergence, Wall
from scalesplit.data.constraints.measures import chosen, departure
from scalesplit.data.dataset import Dataset, Pair
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES

FORMS = "divergence:FIELD, wall:FIELD:z-low[:VALUE], bounds:FIELD:LOW:HIGH or mean:FIELD"
KINDS = ("divergence", "wall", "bounds", "mean")
SIDES = [f"{axis}-{end}" for axis in AXES for end in ("low", "high")]


def choose_constraints(data: Dataset, pairs: Sequence[Pair], changes: Sequence[str]) -> Constraints:
    """Those that the pairs obey, changed in order: a name adds one, and no-NAME removes it."""
    candidates = Candidates(data, pairs)
    found = Constraints() if "none" in changes else candidates.found()
    means = dict.fromkeys(data.channels, False) if "none" in changes else {}
    kept: dict[str, Constraint] = {each.name: each for each in found.every}
    for change in changes:
        if change in ("auto", "none"):
            continue
        kind, *parts = change.removeprefix("no-").split(":")
        kind, adding = kind.replace("walls", "wall").replace("means", "mean"), change[:3] != "no-"
        most = {"wall": 3 if adding else 2, "bounds": 3 if adding else 1}.get(kind, 1)
        if kind not in KINDS or len(parts) > most or (adding and not parts):
            raise ScaleSplitError(
                f"There is no constraint '{change}'; write {FORMS}, after no- to remove it."
            )
        names = _names(data, parts[0], change) if parts else None
        if kind == "wall" and (adding or parts[1:]) and "".join(parts[1:2]) not in SIDES:
            raise ScaleSplitError(f"In '{change}', name the wall: {', '.join(SIDES)}.")
        if kind == "mean":
            if adding and data.static_channels:
                raise ScaleSplitError(f"'{change}' cannot be held with solids or static inputs.")
            means |= {c: adding for c in data.channels if names is None or c in names}
        elif adding:
            kept |= {each.name: each for each in _added(candidates, kind, parts, change)}
        else:
            for name, each in kept.items():
                own_kind, subject, *side = name.split(":")
                if own_kind == kind and subject in (names or [subject]) and parts[1:] in ([], side):
                    kept[name] = each.model_copy(update={"held": False})
    return Constraints(
        divergences=tuple(each for each in kept.values() if isinstance(each, Divergence)),
        walls=tuple(each for each in kept.values() if isinstance(each, Wall)),
        bounds=tuple(each for each in kept.values() if isinstance(each, Bounds)),
        means=means,
    )


def _names(data: Dataset, name: str, change: str) -> list[str]:
    """A channel, or a field with its channels."""
    for field in data.fields:
        if name in (field.name, *field.channels):
            return [name, *field.channels] if name == field.name else [name]
    raise ScaleSplitError(
        f"'{change}' names no field or channel of {data.name}: {', '.join(data.channels)}."
    )


def _added(candidates: Candidates, kind: str, parts: list[str], change: str) -> list[Constraint]:
    data, samples = candidates.data, candidates.samples
    names = _names(data, parts[0], change)
    if kind != "bounds" and samples.has_solids:
        raise ScaleSplitError(f"'{change}' cannot be held in a flow with solids.")
    added: list[Constraint] = []
    if kind == "divergence":
        added += [each for each in candidates.divergences if each.field == parts[0]]
        need = "a vector field that moves, on a grid whose periodic axes are evenly spaced"
    elif kind == "wall":
        need = "the end of an open axis"
        for wall in candidates.walls:
            if wall.channel in names and wall.side == parts[1]:
                value = _number(parts[2], change) if parts[2:] else wall.value
                added.append(_measured(candidates, wall.model_copy(update={"value": value})))
    else:
        need = "a lowest value below a highest one, as in bounds:dye:0:1 or bounds:dye:0:inf"
        low, high = (_number(text, change) for text in [*parts[1:], "", ""][:2])
        if (low, high) != (None, None) and (low is None or high is None or low < high):
            added += [
                candidates.judged(Bounds(channel=channel, low=low, high=high, scale=scale))
                for channel, scale in zip(data.channels, samples.scales, strict=True)
                if channel in names
            ]
    if not added:
        raise ScaleSplitError(f"'{change}' needs {need}.")
    return [each.model_copy(update={"held": True}) for each in added]


def _measured(candidates: Candidates, wall: Wall) -> Wall:
    samples, index = candidates.samples, candidates.data.channels.index(wall.channel)
    level = max(
        departure(wall, end.grid, chosen(end.read, index), chosen(start.read, index))
        for start, end in zip(samples.starts, samples.ends, strict=True)
    )
    return wall.model_copy(update={"level": level})


def _number(text: str, change: str) -> float | None:
    """None for an empty or an infinite one."""
    try:
        value = float(text or math.inf)
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise ScaleSplitError(f"In '{change}', '{text}' is not a number.")
    return value if math.isfinite(value) else None
