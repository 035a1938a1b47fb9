"""Named places at which the wind is reported."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scalesplit.errors import ScaleSplitError
from scalesplit.files import user_path
from scalesplit.wind.climate.table import Sheet, words
from scalesplit.wind.design.buildings.projection import convert, parse_crs
from scalesplit.wind.design.options import DesignOptions
from scalesplit.wind.design.site import Site

MOST_PROBES = 1000
HEADINGS = {
    "x": r"(x|east(ing)?|lon(g|gitude)?)\b",
    "y": r"(y|north(ing)?|lat(itude)?)\b",
    "name": r"(name|label|probe|point|id)\b",
}


class Place(NamedTuple):
    name: str
    x: float
    y: float
    # The open cell that stands for it.
    row: int
    column: int


def probe_files(options: DesignOptions) -> list[Path]:
    texts = () if isinstance(options.probes, dict) else options.probes
    return [user_path(text) for text in texts if text.lower().endswith(".csv")]


def locate_probes(site: Site, options: DesignOptions) -> list[Place]:
    if isinstance(options.probes, dict):
        points = [(name, x, y) for name, (x, y) in options.probes.items()]
    else:
        points = [_typed(text) for text in options.probes if not text.lower().endswith(".csv")]
        points += [point for path in probe_files(options) for point in _listed(path)]
    if len(points) > MOST_PROBES:
        raise ScaleSplitError(
            f"At most {MOST_PROBES} probes are reported; wind.csv has every cell."
        )
    return [
        _locate(site, name or f"probe {number}", x, y)
        for number, (name, x, y) in enumerate(points, start=1)
    ]


def _typed(text: str) -> tuple[str, float, float]:
    """Where a semicolon separates the coordinates, commas are decimal marks."""
    name, _, point = text.rpartition("=")
    point = point.strip("()[] ")
    try:
        x, y = map(float, re.split(r"[\s,;]+", point.replace(",", ".") if ";" in point else point))
    except ValueError:
        raise ScaleSplitError(f"--probe takes NAME=X,Y or a .csv file; not '{text}'.") from None
    return name.strip(), x, y


def _columns(cells: Sequence[str]) -> dict[str, int]:
    return {
        role: index
        for index, cell in reversed(list(enumerate(cells)))
        for role, pattern in HEADINGS.items()
        if re.match(pattern, words(cell))
    }


def _listed(path: Path) -> list[tuple[str, float, float]]:
    table = Sheet.read(path).table(lambda cells: {"x", "y"} <= set(_columns(cells)))
    if table is None:
        raise ScaleSplitError(f"{path} has no row of headings such as name,x,y.")
    columns = _columns(table.header.cells)
    return [
        (
            row.cells[columns["name"]] if "name" in columns else "",
            table.number(row, columns["x"], kind="coordinate", least=-np.inf),
            table.number(row, columns["y"], kind="coordinate", least=-np.inf),
        )
        for row in table.rows
    ]


def _locate(site: Site, name: str, x: float, y: float) -> Place:
    east, north, cell = site.lattice.x, site.lattice.y, site.lattice.cell

    def on_map(x: float, y: float) -> bool:
        return east[0] - cell <= x <= east[-1] + cell and north[0] - cell <= y <= north[-1] + cell

    typed = f"The probe '{name}' at {x:.10g}, {y:.10g}"
    if site.crs is not None and not on_map(x, y):
        with suppress(ScaleSplitError):
            x, y = map(float, convert(parse_crs(4326), site.crs, x, y))
    if not on_map(x, y):
        raise ScaleSplitError(
            f"{typed} lies outside the map, which has x from {east[0]:.8g} to {east[-1]:.8g} and "
            f"y from {north[0]:.8g} to {north[-1]:.8g} m."
        )
    # A probe at a door may fall into the wall's cell.
    rows, columns = (np.flatnonzero(np.abs(offsets) <= cell) for offsets in (north - y, east - x))
    places = [Place(name, x, y, int(r), int(c)) for r in rows for c in columns if site.open[r, c]]
    if not places:
        raise ScaleSplitError(f"{typed} lies inside a building.")
    return min(places, key=lambda place: np.hypot(east[place.column] - x, north[place.row] - y))
