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
    **dict.fromkeys(("magneticfield", "magnetic", "mag", "b", "bcc"), MAGNETIC_FIELD),
}
# Names that say nothing; the only vector of a flow is its velocity.
ANONYMOUS = (
    "vectors",
    "vector",
    "scalars",
    "values",
    "data",
    "field",
    "xarraydataarrayvariable",
    "",
)
OTHER_VECTORS = ("vorticity", "vort", "omega", "momentum", "mom", "force", "forcing")
_SCALAR_NAMES = ("pressure", "density", "temperature")
# Mask variables, with what their non-zero values mark where the name says it.
MASK_NAMES: dict[str, str | None] = {
    **dict.fromkeys(("solid", "solids", "issolid", "solidmask", "obstacle", "obstacles"), "solid"),
    **dict.fromkeys(("obstaclemask", "building", "buildings", "buildings3d"), "solid"),
    **dict.fromkeys(("fluid", "isfluid", "fluidmask", "vtkvalidpointmask"), "fluid"),
    **dict.fromkeys(("mask", "maskc", "blanking"), None),
}
_SPELLINGS = ("xyz", ("x1", "x2", "x3"), "uvw", "012", "123")
# What may follow u, v and w in the velocities of weather and ocean models.
_ENDINGS = ("", "a", "o", "interp", "wind", "vel", "velocity")
_UNIT = re.compile(r"\s*[\[(][^\d].*[\])]$|_ms-1$", re.IGNORECASE)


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
    return re.sub(r"[\W_]", "", _UNIT.sub("", name.lower()))


def is_vector_name(name: str) -> bool:
    return plain(name) in _VECTOR_NAMES


def velocity_axis(name: str) -> int | None:
    """The axis along which a component of the velocity points."""
    key = plain(name)
    if key[:1] in tuple("uvw") and key[1:] in _ENDINGS:
        return "uvw".index(key[0])
    found = re.fullmatch(r"(?:u|v|vel|velocity)(?:([xyz])|x?([123]))|([xyz])vel(?:ocity)?", key)
    return None if found is None else "xyz123".index("".join(found.groups(""))) % 3


def is_velocity(name: str) -> bool:
    return velocity_axis(name) is not None or _VECTOR_NAMES.get(plain(name)) == VELOCITY


def importance(name: str, wanted: Sequence[str] | None) -> int:
    """Where not all arrays fit together, those of --fields stay first, then the velocity."""
    asked = set(map(plain, wanted or ()))
    if plain(name) in asked or (is_velocity(name) and any(map(is_velocity, asked))):
        return 10**6
    return 1000 if is_velocity(name) else 1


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
        ending = re.split(r"[\W_]", field.name.lower().rstrip("0123456789"))[-1]
        if only_vector and (name in ANONYMOUS or _VECTOR_NAMES.get(ending) == VELOCITY):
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
    text = _UNIT.sub("", name)
    for spelling in _SPELLINGS:
        for mark in reversed(list(re.finditer(spelling[0], text, re.IGNORECASE))):
            before, after = text[: mark.start()], text[mark.end() :]
            if (label := _vector_name(spelling[0], before, after)) is not None:
                candidates.append((Field(label, 1), [plain(before + c + after) for c in spelling]))
    return candidates


def _vector_name(mark: str, before: str, after: str) -> str | None:
    """The one rule: three names that differ only in the mark of a component form a vector."""
    label = f"{before.rstrip('_-.: ') if not after else before}{after.lstrip('_-.: ')}".strip(
        "_-.: "
    )
    stem = plain(label)
    if mark[0] == "x":
        # Sxx, Sxy and Sxz are part of a tensor.
        beside = before[-1:].lower() + after[:1].lower()
        return label if stem and not set(beside) & set("xyz") else None
    if mark == "u" and not plain(before) and stem in _ENDINGS:
        return VELOCITY
    # Digits and u, v, w also occur in the names of tracers and fluxes, which are no vectors.
    if stem in (*_VECTOR_NAMES, *OTHER_VECTORS) and (mark != "u" or len(stem) > 1):
        return label
    return f"{before}uvw" if mark == "u" and not after and re.search(r"[\W_]$", before) else None
