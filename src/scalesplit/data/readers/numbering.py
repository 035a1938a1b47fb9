"""Finding the frame number in the names of files or arrays."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

# The digit in u1, u2 and u3 numbers a component, not a frame.
_NUMBER = re.compile(
    r"(?<![a-z])(?:u|v|b|vel|velocity)[0-3](?![\d.])|(\d+(?:\.\d+)?(?:e[-+]\d+)?)", re.IGNORECASE
)
_COUNTER = re.compile(r"[\W_]+(t|n|id|it|iter|step|time|frame|snap|snapshot)$", re.IGNORECASE)


class Numbered(NamedTuple):
    # What remains of the name, which is the same for all frames.
    label: str
    number: float | None


def number_names(names: Iterable[str]) -> dict[str, Numbered]:
    """Of several numbers in a name, the frame's is the last that tells its fellows apart."""
    families: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for name in names:
        pattern = _NUMBER.sub(lambda match: "\0" if match[1] else match[0], name)
        families[pattern][name] = [float(text) for text in _NUMBER.findall(name) if text]
    found = {}
    for pattern, members in families.items():
        counts = [len(set(column)) for column in zip(*members.values(), strict=True)]
        column = max(range(len(counts)), key=lambda index: (counts[index], index), default=None)
        parts = [part.strip("_-. /") for part in pattern.split("\0")]
        # Every part but the last stands before a number.
        parts[:-1] = [_COUNTER.sub("", part) for part in parts[:-1]]
        label = "_".join(filter(None, parts))
        for name, numbers in members.items():
            found[name] = Numbered(label, None if column is None else numbers[column])
    return found
