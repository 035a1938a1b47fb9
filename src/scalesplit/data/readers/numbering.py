"""Finding the frame number in the names of files or arrays."""

import re
from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from typing import NamedTuple

RUN = re.compile(r"run|sim|case|sample|traj|member|seed|reali[sz]ation", re.IGNORECASE)
_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)", re.IGNORECASE)
# The letters before a number that counts frames, runs or pieces, and is no part of a name.
_COUNTS = re.compile(
    rf"(?i)({RUN.pattern}|t|time|(time)?step|it|iter|frame|snap(shot)?|id|n|out|p|proc|rank|part|"
    r"block|re|ra|ma|)-?"
)
_VECTOR = re.compile(r"(?i)[uvb]x?|vel|velocity|bcc|mom")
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
    """The frame's number is the one that best tells apart the names that are otherwise alike.

    Short digits that hang on a word, as in vx1 or YH2O, belong to the name if any other will do.
    """
    texts = _part_counters([_DATE.sub(_in_seconds, name) for name in names])
    families: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
    for name, text in zip(names, texts, strict=True):
        parts = _NUMBER.split(text)
        families[tuple(parts[::2])][name] = parts[1::2]
    everywhere = set.intersection(*(set(_NUMBER.findall(text)) for text in texts or [""]))
    # Beside w1 or vy1, the digit of u1 or vx1 counts frames.
    by_letter = any(re.search(r"(?i)(?<![a-z])(w|[uvb]y)\d", text) for text in texts)
    found = {}
    for between, members in families.items():
        columns = list(zip(*members.values(), strict=True))
        scores = [
            _score(before, column, everywhere, by_letter)
            for before, column in zip(between, columns, strict=False)
        ]
        best = max(reversed(range(len(scores))), key=lambda index: scores[index][0], default=0)
        counter = _numbers(columns[best]) if scores and scores[best][0] else None
        kept = [named and (index != best or not counter) for index, (_, named) in enumerate(scores)]
        for row, (name, numbers) in enumerate(members.items()):
            shown = [number if keep else "\0" for number, keep in zip(numbers, kept, strict=True)]
            pattern = "".join(map("".join, zip(between, [*shown, ""], strict=True)))
            found[name] = Numbered(_label(pattern), counter[row] if counter else None)
    # A word with digits that all names have, as n64, describes the run.
    words = {name: label.split("_") for name, (label, _) in found.items()}
    shared = {
        word for word in set.intersection(*map(set, words.values() or [[]])) if _NUMBER.search(word)
    }
    return {
        name: Numbered(
            "_".join(word for word in words[name] if word not in shared) or label, number
        )
        for name, (label, number) in found.items()
    }


def _score(
    before: str, column: tuple[str, ...], everywhere: set[str], by_letter: bool
) -> tuple[float, bool]:
    """How much some digits look like the frame's number, and whether they could be of a name."""
    stem, values = re.findall(r"(?i)(?:[a-z]+-?)?$", before)[0], set(column)
    short = len(values) < 10 and all(re.fullmatch(r"\d|[1-9]\d", value) for value in values)
    if not short or _COUNTS.fullmatch(stem):
        padded = bool(re.match(r"0\d", column[0]))
        return len(values) + 0.6 * (padded and len(values) == 1), False
    if _VECTOR.fullmatch(stem) and not by_letter and (values <= set("012") or values <= set("123")):
        return 0, True
    return (1.5 + len(values) / 1000 if len(values) > 1 else 0.5 * (values <= everywhere)), True


def _part_counters(texts: list[str]) -> list[str]:
    """The dot of vx1.0007 sets off a counter; that of u1.2500 or t1.0007 does not."""
    dotted = re.compile(r"(?i)([a-z]+)(\d\d?)\.(\d{3,})")
    tails = [m[3] for text in texts for m in dotted.finditer(text) if not _COUNTS.fullmatch(m[1])]
    if sum(tail[0] == "0" for tail in tails) <= 0.6 * len(tails):
        return texts
    return [
        dotted.sub(lambda m: m[0] if _COUNTS.fullmatch(m[1]) else f"{m[1]}{m[2]}_{m[3]}", t)
        for t in texts
    ]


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
