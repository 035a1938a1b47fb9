"""Finding the frame number in the names of files or arrays."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

# The digit in u1, u2 and u3 numbers a component, not a frame.
_NUMBER = re.compile(
    r"(?<![a-z])(?:u|v|b|vel|velocity)[0-3](?![\d.])|(\d+(?:\.\d+)?(?:e[-+]\d+)?)", re.IGNORECASE
)
# A number, shown as NUL, with the word that says what it counts: t80, Re100, step_7.
_COUNTER = re.compile(r"(?<![a-z])((step|time|frame|iter|it)[-_ =]|[a-z]*)\0", re.IGNORECASE)
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)[T_ -](\d\d)(?:[-_:]?(\d\d)(?:[-_:]?(\d\d))?)?(?!\d)"
)


class Numbered(NamedTuple):
    # What remains of the name, which is the same for all frames.
    label: str
    number: float | None


def number_names(names: Iterable[str]) -> dict[str, Numbered]:
    """Of several numbers in a name, the frame's is the last that tells its fellows apart."""
    families: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for name in names:
        undated = _DATE.sub(_in_seconds, name)
        pattern = _NUMBER.sub(lambda match: "\0" if match[1] else match[0], undated)
        families[pattern][name] = list(filter(None, _NUMBER.findall(undated)))
    found = {}
    for pattern, members in families.items():
        columns = [_numbers(texts) for texts in zip(*members.values(), strict=True)]
        column = max(reversed(columns), key=lambda numbers: len(set(numbers)), default=None)
        label = _label(pattern)
        for index, name in enumerate(members):
            found[name] = Numbered(label, None if column is None else column[index])
    return found


def _in_seconds(match: re.Match[str]) -> str:
    year, month, day, hour, minute, second = map(int, match.groups("0"))
    try:
        return f"{datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp():.0f}"
    except ValueError:
        return match[0]


def _numbers(texts: tuple[str, ...]) -> list[float]:
    """In Re100.5 and Re100.10 the dot sets off a counter: no one writes 0.10 beside 0.5."""
    wholes, _, tails = zip(*(text.partition(".") for text in texts), strict=True)
    counts = (
        len(set(wholes)) == 1
        and all(map(str.isdigit, tails))
        and len(set(map(len, tails))) > 1
        and any(tail.endswith("0") and int(tail) for tail in tails)
    )
    return list(map(float, tails if counts else texts))


def _label(pattern: str) -> str:
    """The name without its numbers. Of a path, the last part that has words is kept whole."""
    *groups, last = [part for part in pattern.split("/") if part.strip("\0_-. ")] or [""]
    words = re.findall(r"[^\0_. ]+", _COUNTER.sub("_", last)) or re.findall(r"[^\0_. ]+", last)
    return "/".join([*groups, "_".join(words).strip("-")]).replace("\0", "")
