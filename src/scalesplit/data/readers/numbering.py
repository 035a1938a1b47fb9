"""Finding the frame number in the names of files or arrays."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

# The digit in u1, u2 and u3 numbers a component, not a frame.
_NUMBER = re.compile(
    r"(?<![a-z])(?:u|v|b|vel|velocity)[0-3](?![\d.])|(\d+(?:\.\d+)?(?:e[-+]\d+)?)", re.IGNORECASE
)
# A number, shown as NUL, with the word that says what it counts: t80, Re100, step_7.
_COUNTER = re.compile(r"(?<![a-z])((step|time|frame|iter|it)[-_ =]|[a-z]*)\0", re.IGNORECASE)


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
        label = _label(pattern)
        for name, numbers in members.items():
            found[name] = Numbered(label, None if column is None else numbers[column])
    return found


def _label(pattern: str) -> str:
    """The name without its numbers. Of a path, the last part that has words is kept whole."""
    *groups, last = [part for part in pattern.split("/") if part.strip("\0_-. ")] or [""]
    words = re.findall(r"[^\0_. ]+", _COUNTER.sub("_", last)) or re.findall(r"[^\0_. ]+", last)
    return "/".join([*groups, "_".join(words).strip("-")]).replace("\0", "")
