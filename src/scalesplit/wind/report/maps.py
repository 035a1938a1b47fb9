"""Plans of a site, with the simulation and the surrogate on one colour scale."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import BoundaryNorm, CenteredNorm, Normalize
from matplotlib.figure import Figure

from scalesplit.evaluation.driver import SIMULATION, SURROGATE
from scalesplit.grid.grid import AXES
from scalesplit.report.plotting import DIVERGING, SEQUENTIAL, SOLID_COLOUR, WIDTH, label
from scalesplit.wind.rollouts.survey import Map, Survey


def comparison_maps(survey: Survey, rows: Mapping[str, tuple[Map, Map]], title: str) -> Figure:
    """A row for each quantity: the simulation's map, the surrogate's, and their difference."""
    figure = _figure(survey, len(rows), 2.6, title)
    grid = figure.subplots(len(rows), 3, squeeze=False)
    for axes, (quantity, (simulated, predicted)) in zip(grid, rows.items(), strict=True):
        scale = Normalize(0, np.nanmax([simulated, predicted]) or 1)
        _draw(axes[0], survey, simulated, SIMULATION, cmap=SEQUENTIAL, norm=scale)
        mesh = _draw(axes[1], survey, predicted, SURROGATE, cmap=SEQUENTIAL, norm=scale)
        figure.colorbar(mesh, ax=axes[:2], label=quantity, pad=0.02)
        error = predicted - simulated
        centred = CenteredNorm(halfrange=np.nanmax(np.abs(error)) or 1)
        mesh = _draw(
            axes[2], survey, error, f"{SURROGATE} – {SIMULATION}", cmap=DIVERGING, norm=centred
        )
        figure.colorbar(mesh, ax=axes[2], label=quantity)
    for axes in grid.flat:
        axes.label_outer()
    for axes in grid[1:].flat:
        axes.set_title("")
    _mark_probes(grid[0, 0], survey)
    return figure


def class_maps(survey: Survey, maps: Mapping[str, Map], names: Sequence[str], title: str) -> Figure:
    figure = _figure(survey, 1, 4.0, title)
    row = figure.subplots(1, len(maps), squeeze=False)[0]
    colours = colormaps[SEQUENTIAL].resampled(len(names))
    scale = BoundaryNorm(np.arange(len(names) + 1) - 0.5, len(names))
    for axes, (source, classes) in zip(row, maps.items(), strict=True):
        mesh = _draw(axes, survey, classes, source, cmap=colours, norm=scale)
        axes.label_outer()
    bar = figure.colorbar(mesh, ax=row, pad=0.02)
    bar.set_ticks(range(len(names)), labels=names)
    bar.minorticks_off()
    return figure


def _figure(survey: Survey, rows: int, panel_width: float, title: str) -> Figure:
    across, along = (np.ptp(survey.site.grid.coordinates[axis]) for axis in survey.site.horizontal)
    height = rows * (panel_width * np.clip(along / across, 0.6, 1.5) + 0.1) + 1.3
    figure = Figure(figsize=(WIDTH, height), layout="compressed")
    figure.suptitle(title, fontsize="medium")
    return figure


def _draw(axes: Axes, survey: Survey, values: Map, title: str, **colours: Any) -> QuadMesh:
    site = survey.site
    east, north = (site.grid.coordinates[axis] for axis in site.horizontal)
    mesh = axes.pcolormesh(east, north, values.T, shading="nearest", rasterized=True, **colours)
    across, along = (f"{AXES[axis]} (m)" for axis in site.horizontal)
    label(axes, across, along, title)
    axes.set(aspect="equal", facecolor=SOLID_COLOUR)
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.yaxis.set_inverted(site.north_sign < 0)
    return mesh


def _mark_probes(axes: Axes, survey: Survey) -> None:
    for number, probe in enumerate(survey.probes, start=1):
        east, north = (probe.position[axis] for axis in survey.site.horizontal)
        circle = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "linewidth": 0.5}
        axes.text(east, north, str(number), ha="center", va="center", size="x-small", bbox=circle)
