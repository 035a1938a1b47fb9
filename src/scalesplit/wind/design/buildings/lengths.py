"""Units of length, and the sizes that buildings can have."""

import re

from scalesplit.errors import ScaleSplitError

# For each unit: its size in metres, and its spellings.
LENGTH_UNITS = {
    "m": (1.0, r"m|met(er|re)s?"),
    "cm": (0.01, r"cm|centimet(er|re)s?"),
    "mm": (0.001, r"mm|millimet(er|re)s?"),
    "km": (1000.0, r"km|kilomet(er|re)s?"),
    "ft": (0.3048, r"ft|feet|foot|'|us survey f(oo|ee)t"),
    "in": (0.0254, r"in|inch(es)?|\""),
}
# In metres: the least and greatest height of a site's tallest building, and the widest site.
LOWEST, TALLEST, WIDEST = 2.5, 850.0, 2000.0


def length_unit(text: str) -> str | None:
    spelled = str(text).strip().lower()
    return next(
        (name for name, unit in LENGTH_UNITS.items() if re.fullmatch(unit[1], spelled)), None
    )


def metres(unit: str | None) -> float:
    return LENGTH_UNITS[unit or "m"][0]


def require_plausible(
    source: object, tallest: float, width: float, scale: float, widest: float = WIDEST
) -> None:
    """Refuse sizes that point to another unit. They are given enlarged by `scale`."""
    if LOWEST <= tallest <= TALLEST and LOWEST <= width <= widest:
        return
    size = f"{source} would be {tallest / scale:.4g} m tall and {width / scale:.5g} m wide"
    if LOWEST <= tallest <= TALLEST and width > widest:
        remedy = f"cut the site down to {WIDEST / scale:g} m, or give its unit with --units"
    elif tallest > TALLEST:
        remedy = "give its unit with --units mm, cm, in or ft"
    else:
        remedy = (
            "check --units, or for a wind-tunnel model give --height, --roughness and "
            "--reference-height at the model's scale"
        )
    raise ScaleSplitError(f"{size}; {remedy}.")
