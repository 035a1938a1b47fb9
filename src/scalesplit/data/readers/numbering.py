"""Finding the frame number in the names of files or arrays."""

import re
from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from typing import NamedTuple

_NUMBER = r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)"
_INDEXED = re.compile(r"(?<![a-z])(u|v|w|b|vel|velocity)(\d+)(?![\d.])", re.IGNORECASE)
# A number, shown as NUL, with the word that says what it counts: t80, Re100, step_7.
_COUNTER = re.compile(r"(?<![a-z])((step|time|frame|iter|it)[-_ =]|[a-z]*)\0", re.IGNORECASE)
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)[T_ -](\d\d)(?:[-_:]?(\d\d)(?:[-_:]?(\d\d))?)?(?!\d)"
)


class Numbered(NamedTuple):
    # What remains of the name, which is the same for all frames.
    label: str
    number: float | None


def number_names(names: Collection[str]) -> dict[str, Numbered]:
    """Of several numbers in a name, the frame's is the last that tells its fellows apart."""
    families: dict[str, dict[str, list[str]]] = defaultdict(dict)
    number = _number_pattern(names)
    for name in names:
        undated = _DATE.sub(_in_seconds, name)
        pattern = number.sub(lambda match: "\0" if match[1] else match[0], undated)
        families[pattern][name] = list(filter(None, number.findall(undated)))
    found = {}
    for pattern, members in families.items():
        columns = [_numbers(texts) for texts in zip(*members.values(), strict=True)]
        column = max(reversed(columns), key=lambda numbers: len(set(numbers)), default=None)
        label = _label(pattern)
        for index, name in enumerate(members):
            found[name] = Numbered(label, None if column is None else column[index])
    return found


def _number_pattern(names: Collection[str]) -> re.Pattern[str]:
    """The digits of u1, u2 and u3 number components, unless there is a u4, or a w1 beside them."""
    digits: dict[str, set[str]] = defaultdict(set)
    for name in names:
        for stem, index in _INDEXED.findall(name):
            digits[stem.lower()].add(index)
    stems = [stem for stem, found in digits.items() if found <= set("012") or found <= set("123")]
    if not stems or "w" in digits:
        return re.compile(_NUMBER, re.IGNORECASE)
    return re.compile(rf"(?<![a-z])(?:{'|'.join(stems)})\d(?![\d.])|{_NUMBER}", re.IGNORECASE)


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
