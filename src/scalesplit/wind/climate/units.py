"""Units of speed and compass points, as weather files spell them."""

import re

from scalesplit.errors import ScaleSplitError
from scalesplit.wind.climate.table import Table

COMPASS = "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW".split()  # noqa: SIM905
_PER = r"\s*(?:/|per|p|[. ·])?\s*"
_HOUR, _SECOND = r"(?:h|hr|hour|u)", r"(?:s|sec|second)"
# For each unit: its size in m/s, and its spellings.
SPEED_UNITS = {
    "m/s": (1.0, rf"(?:m|met(?:er|re)s?){_PER}{_SECOND}"),
    "km/h": (1 / 3.6, rf"(?:km|kilomet(?:er|re)s?){_PER}{_HOUR}|kph"),
    "knots": (1852 / 3600, r"knots?|knoten|kn|kts?|sknt"),
    "mph": (0.44704, rf"(?:mi|miles?){_PER}{_HOUR}|mp/?h"),
    "ft/s": (0.3048, rf"(?:ft|feet|foot){_PER}{_SECOND}|fps"),
    "cm/s": (0.01, rf"(?:cm|centimet(?:er|re)s?){_PER}{_SECOND}"),
}


def speed_unit(source: object, *texts: str) -> str | None:
    """The unit named by the first of `texts` that names any."""
    for text in (text.lower().replace("_", " ") for text in texts):
        named = [
            name
            for name, (_, spellings) in SPEED_UNITS.items()
            if re.search(rf"(?<![a-z'])(?:{spellings})(?![a-z])", text)
        ]
        if len(named) > 1:
            raise ScaleSplitError(
                f"{source} names both {named[0]} and {named[1]}; put the unit in the heading."
            )
        if named:
            return named[0]
        if re.search(r"\bbft\b|beaufort (scale|force|number)|(\(|\[|in |: )beaufort", text):
            raise ScaleSplitError(f"{source} gives Beaufort numbers; convert them to m/s.")
    return None


def unit_size(table: Table, given: str | None, *headings: str) -> float:
    """In m/s: the unit in the headings or the table's remarks, else the one `given`, else m/s."""
    named = speed_unit(table.path, *headings, *([] if given else [table.remarks]))
    if named and given and named != given:
        raise ScaleSplitError(f"{table.path} says that its speeds are in {named}, not in {given}.")
    return SPEED_UNITS[named or given or "m/s"][0]


def compass_degrees(text: str) -> float | None:
    """The bearing of a point such as WSW or west-southwest."""
    letters = re.sub(r"(?<=[NS])(ORTH|OUTH)|(?<=[EW])(AST|EST)|[\s-]", "", text.upper())
    return 22.5 * COMPASS.index(letters) if letters in COMPASS else None


def direction_name(degrees: float) -> str:
    """The compass point if the direction is one, and otherwise its degrees."""
    return f"{degrees:.4g}°" if degrees % 22.5 else COMPASS[round(degrees / 22.5) % 16]
