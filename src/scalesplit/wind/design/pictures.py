"""A study's maps as small images with legends."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageColor

from scalesplit.wind.climate.units import direction_name
from scalesplit.wind.design.assessment import WindAssessment
from scalesplit.wind.design.results import DOUBTS, average

# From calm to windy, in colours that colour-blind readers can tell apart.
COMFORT = ("#4575b4", "#abd9e9", "#ffffbf", "#fdae61", "#d7191c")
SAFETY = ("#e8eef2", "#fdae61", "#d7191c")
CHANGE = ("#2166ac", "#92c5de", "#f4f4f4", "#f4a582", "#b2182b")
UNCERTAIN = dict(zip(DOUBTS, ("#f4f4f4", "#92c5de", "#f4a582", "#9970ab"), strict=True))
BUILDING, REMOVED = "#4d4d4d", "#b3b3b3"


class Layer(NamedTuple):
    name: str
    image: str
    # Each label's colour.
    legend: dict[str, str]
    # The direction that its wind comes from, if it has one.
    wind: float | None = None


def colours_of(kind: str, count: int) -> Sequence[str]:
    return COMFORT if kind == "comfort" else SAFETY if count == 3 else SAFETY[::2]


def map_layers(study: WindAssessment) -> dict[str, list[Layer]]:
    """For each of the page's maps, the layers that a reader chooses from."""
    layers = {"mean": _speeds(study, "mean_speed"), "gust": _speeds(study, "gust_speed")}
    for kind in ("comfort", "safety") if study.has_classes else ():
        layers[kind] = _classes(study, kind)
        if f"{kind}_class_doubt" in study.maps:
            doubt = study.maps[f"{kind}_class_doubt"].values
            layers[f"{kind}_uncertain"] = [_layer(study, kind, doubt, UNCERTAIN)]
    if study.site.before is not None:
        steps = np.digitize(study.speed_change, [-0.3, -0.1, 0.1, 0.3]) + 0 * study.speed_change
        labels = (
            "over 30% calmer",
            "10–30% calmer",
            "within 10%",
            "10–30% windier",
            "over 30% windier",
        )
        legend = dict(zip(labels, CHANGE, strict=True))
        layers["speed_change"] = [_layer(study, "mean speed", steps, legend)]
    if "comfort_change" in study.maps:
        labels = "2 or more calmer", "1 calmer", "the same class", "1 windier", "2 or more windier"
        steps = study.maps["comfort_change"].values.clip(-2, 2) + 2
        legend = dict(zip(labels, CHANGE, strict=True))
        layers["comfort_change"] = [_layer(study, "comfort", steps, legend)]
    return layers


def _classes(study: WindAssessment, kind: str) -> list[Layer]:
    names, maps, winds = getattr(study.options.criteria, kind).names, study.maps, study.winds
    legend = dict(zip(names, colours_of(kind, len(names)), strict=True))
    period = winds.comfort_period if kind == "comfort" else str(winds.safety_period)
    shown = {period: maps[f"{kind}_class"].values}
    if kind == "comfort" and winds.seasons:
        shown |= dict(
            zip(map(str, winds.seasons), maps["comfort_class_by_season"].values, strict=True)
        )
    layers = [_layer(study, name, classes, legend) for name, classes in shown.items()]
    if study.site.before is not None:
        before = maps[f"{kind}_class_before"].values
        layers.append(_layer(study, "the existing site", before, legend, study.site.before))
    return layers


def _speeds(study: WindAssessment, name: str) -> list[Layer]:
    """All directions share their colours. The first is one that was asked for, or the commonest."""
    speeds, directions = study.maps[name].values, study.winds.directions
    top = np.nanpercentile(speeds[:, ::3, ::3], 99.9)
    edges = np.asarray(MaxNLocator(16, steps=[1, 2, 2.5, 5, 10]).tick_values(0, top))[1:-1]
    colours = map(to_hex, colormaps["viridis"](np.linspace(0.1, 1, len(edges) + 1)))
    labels = [*(f"to {edge:g}" for edge in edges), f"over {edges[-1]:g} m/s"]
    legend = dict(zip(labels, colours, strict=True))

    def layer(title: str, values: np.ndarray) -> Layer:
        return _layer(study, title, np.ceil(values / edges[0] - 1).clip(0, len(edges)), legend)

    layers = [
        layer(f"wind from {direction_name(direction)}", values)._replace(wind=direction)
        for direction, values in zip(directions, speeds, strict=True)
    ]
    if len(layers) > 1:
        layers.insert(0, layer("average of all winds", average(study.maps, name)))
    commonest = [directions[study.winds.shares.argmax()]] * study.has_classes
    first = study.options.direction or commonest
    return sorted(layers, key=lambda layer: layer.wind not in first)


def _layer(
    study: WindAssessment,
    name: str,
    indices: np.ndarray,
    legend: dict[str, str],
    heights: np.ndarray | None = None,
) -> Layer:
    """Ground without a value is where a building has been removed."""
    built = (study.site.heights if heights is None else heights) > 0
    pixels = np.where(built, len(legend), np.nan_to_num(indices, nan=len(legend) + 1))
    image = Image.fromarray(pixels[::-1].astype(np.uint8))
    colours = [*legend.values(), BUILDING, REMOVED]
    image.putpalette([part for colour in colours for part in ImageColor.getrgb(colour)])
    content = io.BytesIO()
    image.save(content, "png", compress_level=3)
    if (pixels > len(legend)).any():
        legend = legend | {"built on before": REMOVED}
    return Layer(
        name, f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}", legend
    )
