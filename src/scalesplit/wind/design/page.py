"""A study as one page that needs no other file."""

import math
from typing import Any

import jinja2

from scalesplit.report.content import Cell, number
from scalesplit.wind.climate.criteria import GUST_RATIO, PEAK_FACTOR
from scalesplit.wind.design.assessment import WindAssessment
from scalesplit.wind.design.pictures import colours_of, map_layers

# The longer side of a map, in the units of its drawing.
SIDE = 560


def render_page(study: WindAssessment) -> str:
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(f"scalesplit.{name}") for name in ("wind.design", "report")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["cell"] = _cell
    return templates.get_template("study.html").render(
        study=study,
        criterion=study.options.criteria,
        tables=study.tables,
        layers=map_layers(study),
        frame=_frame(study),
        petals=_petals(study),
        colours_of=colours_of,
        peak_factor=PEAK_FACTOR,
        gust_ratio=GUST_RATIO,
    )


def _cell(value: Cell, heading: str) -> str:
    if heading in ("x (m)", "y (m)"):
        return f"{value:.8g}"
    if isinstance(value, float) and math.isfinite(value):
        return "under 0.1" if 0 < value < 0.05 else f"{value:.1f}"
    return number(value)


def _frame(study: WindAssessment) -> dict[str, Any]:
    """What all maps share: their size, scale bar and marks."""
    lattice = study.site.lattice
    rows, columns = lattice.shape
    zoom = SIDE / max(rows, columns) / lattice.cell
    quarter = SIDE / 4 / zoom
    power = 10.0 ** math.floor(math.log10(quarter))
    bar = power * max(step for step in (1, 2, 5) if step * power <= quarter)
    top = lattice.south + rows * lattice.cell
    labelled = [(str(index), probe) for index, probe in enumerate(study.probes, start=1)]
    labelled += [(spot.name, spot) for spot in study.spots]
    return {
        "width": round(columns * lattice.cell * zoom, 2),
        "height": round(rows * lattice.cell * zoom, 2),
        "west": lattice.west,
        "top": top,
        "zoom": zoom,
        "bar": bar,
        "marks": [
            (label, place.name, (place.x - lattice.west) * zoom, (top - place.y) * zoom)
            for label, place in labelled
        ],
    }


def _petals(study: WindAssessment) -> list[tuple[float, float, float]]:
    """The wind rose: each direction, and its petal's length and half width."""
    winds = study.winds
    spread = math.tan(math.radians(min(160 / len(winds.directions), 15)))
    lengths = 90 * winds.shares / winds.shares.max()
    return list(zip(winds.directions, lengths, spread * lengths, strict=True))
