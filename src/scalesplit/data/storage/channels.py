"""Choosing the fields of a dataset among the variables in its frames."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from scalesplit.data.fields import VELOCITY, Field
from scalesplit.data.naming import Channels, find_fields, importance, match_name, plain
from scalesplit.data.notes import listing
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers.contents import Contents, Variable
from scalesplit.data.storage.assembly import Pieces
from scalesplit.data.storage.boxes import Piece
from scalesplit.errors import ScaleSplitError


def remove_rare(frames: Sequence[Pieces], options: ReadOptions) -> dict[str, str]:
    """Take out, with the reason, what is written at few of the times, as to restart files."""
    counts = Counter(name for frame in frames for name in frame)
    most = max(counts.values(), default=0)
    asked = [*(options.fields or ()), *(options.forcing or ())]
    rare = {
        name: f"is in only {count} of the {len(frames)} frames (--fields reads it alone)"
        for name, count in counts.items()
        if 2 * count <= most > 3 and importance(name, asked) == importance(name, None)
    }
    for frame in frames:
        for name in rare.keys() & frame:
            del frame[name]
    return rare


def left_out_notes(left_out: Mapping[str, str]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for name, reason in left_out.items():
        by_reason[reason].append(f"'{name}'")
    for reason, names in by_reason.items():
        yield f"Left out, since {'each' if names[1:] else 'it'} {reason}: {listing(names, 40)}."


def choose_channels(
    variables: Sequence[Variable],
    static: Sequence[Variable],
    files: Sequence[Contents],
    options: ReadOptions,
    *,
    in_order: bool,
    left_out: Mapping[str, str],
) -> tuple[Channels, Channels, Channels]:
    """The fields that are predicted, the prescribed ones that change, and the static ones."""
    moving, fixed = find_fields(variables, options.vectors or {}), find_fields(static, {})
    # Where the order is only alphabetical, or that of the files' names, velocity leads.
    if not in_order:
        moving = dict(sorted(moving.items(), key=lambda item: item[0] != Field(VELOCITY, 1)))
    known = {field.name: field for field in (*moving, *fixed)}

    def named(name: str) -> Field:
        for other, reason in left_out.items():
            if plain(other) == plain(name) and plain(name) not in map(plain, known):
                raise ScaleSplitError(f"'{other}' cannot be read, since it {reason}.")
        return known[match_name(name, list(known))]

    asked = list(map(named, options.forcing or ()))
    marked = {name for file in files for name in file.forcing if name in known}
    prescribed = set(map(known.get, marked) if options.forcing is None else asked)
    if options.fields is not None:
        chosen = [*map(named, options.fields), *asked]
        moving = {field: moving[field] for field in chosen if field in moving}
        fixed = {field: fixed[field] for field in chosen if field in fixed}
        if not moving:
            raise ScaleSplitError("--fields names no field that changes in time.")
    forcing = {field: moving.pop(field) for field in list(moving) if field in prescribed}
    if not moving:
        raise ScaleSplitError("All fields are forcing; none is left to predict.")
    return Channels.of(moving), Channels.of(forcing), Channels.of(fixed)


def variables_in(frames: Sequence[Pieces]) -> dict[str, Variable]:
    """One variable of each name, having checked that the others have the same components."""
    first: dict[str, Piece] = {}
    for frame in frames:
        for name, pieces in frame.items():
            example = first.setdefault(name, pieces[0])
            for piece in pieces:
                ours, theirs = piece.variable, example.variable
                if ours is not theirs and ours.count("c") != theirs.count("c"):
                    raise ScaleSplitError(
                        f"{piece.path}: '{name}' has {ours.count('c')} components, but "
                        f"{theirs.count('c')} in {example.path.name}."
                    )
    return {name: piece.variable for name, piece in first.items()}
