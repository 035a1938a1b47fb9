"""Turning the names in a file into fields: which arrays are the components of which vector."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scalesplit.data.fields import DISTANCE, MAGNETIC_FIELD, VELOCITY, Field, channel_slices
from scalesplit.data.readers.contents import Variable
from scalesplit.errors import ScaleSplitError

# The name of a variable, and the number of one of its components.
Source = tuple[str, int]

_VECTOR_NAMES = {
    **dict.fromkeys(("velocity", "velocities", "vel", "u", "v", "uvw", "wind"), VELOCITY),
    **dict.fromkeys(("magneticfield", "magnetic", "b"), MAGNETIC_FIELD),
}
# Names that say nothing; the only vector of a flow is its velocity.
_ANONYMOUS = ("vectors", "vector", "data", "field", "xarraydataarrayvariable", "")
_SCALAR_NAMES = ("pressure", "density", "temperature")
# Mask variables, with what their non-zero values mark where the name says it.
MASK_NAMES: dict[str, str | None] = {
    **dict.fromkeys(("solid", "solids", "issolid", "solidmask", "obstacle", "obstacles"), "solid"),
    **dict.fromkeys(("obstaclemask", "building", "buildings", "buildings3d"), "solid"),
    **dict.fromkeys(("fluid", "isfluid", "fluidmask", "vtkvalidpointmask"), "fluid"),
    **dict.fromkeys(("mask", "maskc", "blanking"), None),
}
_COMPONENT_SPELLINGS = (("x", "y", "z"), ("u", "v", "w"), ("0", "1", "2"), ("1", "2", "3"))


@dataclass(frozen=True)
class Channels:
    """Fields, and where each of their channels is stored."""

    fields: tuple[Field, ...]
    sources: tuple[Source, ...]

    @classmethod
    def of(cls, found: Mapping[Field, Sequence[Source]]) -> "Channels":
        return cls(tuple(found), tuple(source for group in found.values() for source in group))

    @property
    def velocity(self) -> tuple[Source, ...]:
        """Empty where the data have no velocity."""
        return self.sources[channel_slices(self.fields).get(Field(VELOCITY, 1), slice(0))]


def plain(name: str) -> str:
    """A name without case, separators or a trailing unit."""
    return re.sub(r"[\W_]", "", re.sub(r"\s*[\[(][^\d].*[\])]$|_ms-1$", "", name.lower()))


def is_vector_name(name: str) -> bool:
    return plain(name) in _VECTOR_NAMES


def is_geometry(name: str) -> bool:
    """Whether a variable describes the solids, and so does not change from frame to frame."""
    return plain(name) in (*MASK_NAMES, DISTANCE, "masku", "maskv", "maskw")


def find_fields(
    variables: Sequence[Variable], vectors: Mapping[str, Sequence[str]]
) -> dict[Field, list[Source]]:
    """Group variables into fields, in the order in which they first appear."""
    whole: list[tuple[Field, list[Source]]] = []
    scalars: dict[str, Source] = {}
    order: list[Source] = []
    for variable in variables:
        count = variable.count("c")
        sources = [(variable.name, component) for component in range(count)]
        order += sources
        if variable.channels is None and count in (3, 9):
            whole.append((Field(variable.name, 1 if count == 3 else 2), sources))
            continue
        numbered = [f"{variable.name}_{component}" for component in range(count)]
        names = variable.channels or ([variable.name] if count == 1 else numbered)
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise ScaleSplitError(
                f"Two channels are named '{repeated[0]}'; give each its own name with --channels."
            )
        for label, source in zip(names, sources, strict=True):
            scalars[f"{source[0]}_{label}" if label in scalars else label] = source
    asked = [
        (
            Field(_VECTOR_NAMES.get(plain(name), name), 1),
            [scalars.pop(match_name(part, list(scalars))) for part in parts],
        )
        for name, parts in vectors.items()
    ]
    whole += _gather(scalars)
    whole += [(Field(name), [source]) for name, source in scalars.items()]
    taken = {field.name for field, _ in asked + whole}
    alone = sum(field.rank == 1 for field, _ in asked + whole) == 1
    for field, sources in whole:
        name = _usual_name(field, alone)
        asked.append((field if name in taken else Field(name, field.rank), sources))
        taken.add(name)
    if len({field.name for field, _ in asked}) < len(asked):
        raise ScaleSplitError("Two fields have the same name; rename one with --vector.")
    position = {source: index for index, source in enumerate(order)}
    return dict(sorted(asked, key=lambda entry: min(position[source] for source in entry[1])))


def match_name(name: str, known: Sequence[str]) -> str:
    """The known name that the user means, whatever its case."""
    if name in known:
        return name
    matches = [other for other in known if plain(other) == plain(name)]
    matches = matches or [other for other in known if other == _VECTOR_NAMES.get(plain(name))]
    if len(matches) != 1:
        raise ScaleSplitError(f"The data have no '{name}'; they have {', '.join(known)}.")
    return matches[0]


def _usual_name(field: Field, only_vector: bool) -> str:
    name = plain(field.name)
    if field.rank == 1:
        ending = re.split(r"[\W_]", field.name.lower())[-1]
        if only_vector and (name in _ANONYMOUS or _VECTOR_NAMES.get(ending) == VELOCITY):
            return VELOCITY
        return _VECTOR_NAMES.get(name, field.name)
    return name if name in _SCALAR_NAMES else field.name


def _gather(scalars: dict[str, Source]) -> list[tuple[Field, list[Source]]]:
    """Take out of `scalars` those that are the components of a vector or tensor."""
    # Reversed, so that of two names that differ only in case the first one counts.
    by_plain = {plain(name): name for name in reversed(scalars)}
    gathered = []
    for key, name in reversed(by_plain.items()):
        for field, parts in _candidates(key, name):
            names = [by_plain.get(part, "") for part in parts]
            if all(part in scalars for part in names):
                gathered.append((field, [scalars.pop(part) for part in names]))
    return gathered


def _candidates(key: str, name: str) -> list[tuple[Field, list[str]]]:
    """The fields of which `name` could be the first component, with the names of all of them."""
    candidates = []
    if key.endswith("xx"):
        parts = [key[:-2] + channel[1:] for channel in Field("", 2).channels]
        candidates.append((Field(name[:-2].rstrip("_-.: "), 2), parts))
    for spelling in _COMPONENT_SPELLINGS:
        # Numbers and u, v, w also end the names of tracers and fluxes, which are no vectors.
        if key.endswith(spelling[0]):
            stem = key[:-1]
            if stem in _VECTOR_NAMES or spelling[0] == ("x" if stem else "u"):
                label = re.sub(rf"(?i)[\W_]*{spelling[0]}[\W_]*$", "", name)
                label = label if plain(label) == stem else stem
                candidates.append((Field(label or VELOCITY, 1), [stem + end for end in spelling]))
            elif re.search(r"[\W_]u$", name.lower()):
                candidates.append((Field(f"{name}vw", 1), [stem + end for end in spelling]))
        if key.startswith(spelling[0]) and key[1:] in ("velocity", "vel", "wind"):
            candidates.append((Field(VELOCITY, 1), [start + key[1:] for start in spelling]))
    return candidates
