"""Slices and isosurfaces of the truth, the prediction and the error."""

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from scalesplit.data.fields import VELOCITY, channel_slices
from scalesplit.evaluation.study import Study
from scalesplit.evaluation.views import Plane, even_cells
from scalesplit.grid.grid import AXES, Grid
from scalesplit.grid.regions import extent
from scalesplit.report.content import Section, apart, number
from scalesplit.report.plotting import DIVERGING, SEQUENTIAL, SOLID_COLOUR, literal, panels
from scalesplit.report.rendering import draw_bodies, picture_aspect
from scalesplit.report.sections.sources import DIVERGED

SLICES = "Slices"
KINDS = ("Simulation", "Surrogate", "Error")
LOW, HIGH, WRONG = "#56B4E9", "#E69F00", "#CC79A7"
# The share of the fluid that each isosurface encloses.
ENCLOSED = 0.1


def field_range(truth: np.ndarray) -> tuple[float, float]:
    """The colour scale that the truth and the prediction share; outliers saturate."""
    known = truth[np.isfinite(truth)]
    low, high = np.quantile(known, (0.002, 0.998)).tolist() if known.size else (0.0, 0.0)
    margin = 0.0 if high > low else max(abs(low), 1.0) / 100
    return low - margin, high + margin


def error_limit(error: np.ndarray) -> float:
    known = np.abs(error[np.isfinite(error)])
    return float(np.quantile(known, 0.998) or known.max() or 1.0) if known.size else 1.0


def plane_title(grid: Grid, plane: Plane) -> str:
    return f"{AXES[plane.normal]} = {number(grid.coordinates[plane.normal][plane.cell])}"


def featured_channels(study: Study) -> slice:
    """Those of the velocity, or else of the first field."""
    fields = channel_slices(study.model.problem.fields)
    return fields[next((field for field in fields if field.name == VELOCITY), next(iter(fields)))]


def featured_channel(study: Study) -> int:
    """The strongest of them, which lies along the mean flow if there is one."""
    channels, box = featured_channels(study), study.views.box
    assert box is not None
    return channels.start + int(np.nansum(box[0, channels] ** 2, (1, 2, 3)).argmax())


def slices_section(study: Study) -> Section:
    if not study.views.slices:
        return Section(SLICES, left_out=DIVERGED)
    notes = [
        "The first rollout, in the data's units. The simulation and the surrogate share one colour "
        "scale over all steps. The error, surrogate less simulation, has its own at each step."
        + " Solids are grey."
        * study.model.problem.has_solids
    ]
    if study.views.shrink > 1:
        notes.append(f"To keep the page small, a pixel spans {study.views.shrink:.2g} cells.")
    return Section(SLICES, notes, figures={"slices": _slice_figure(study)})


def isosurface_section(study: Study) -> Section:
    section, box, region = Section("Isosurfaces"), study.views.box, study.views.region
    grid, channels = study.model.grid, featured_channels(study)
    if box is None or np.isnan(box).all():
        section.left_out = DIVERGED if box is None else "The part of the grid shown is all solid."
        return section
    cells, edges = zip(*(even_cells(grid, axis, region[axis]) for axis in range(3)), strict=True)
    x, y, z = np.ix_(*cells)
    truth, prediction = box[:, channels, x, y, z]
    error = np.linalg.norm(prediction - truth, axis=0)
    channel = featured_channel(study)
    truth, prediction = truth[channel - channels.start], prediction[channel - channels.start]
    low, high = np.nanquantile(truth, (ENCLOSED, 1 - ENCLOSED)).tolist()
    level = float(np.nanquantile(error, 1 - ENCLOSED))
    name, solid = study.model.channels[channel], np.isnan(error)
    sides = [(-1, low, LOW), (1, high, HIGH)]
    if solid.any():
        # The fastest air would be a lid over the buildings; their wakes are the other side.
        del sides[int(np.nanmean(truth) > 0)]
    lengths, up = [end - start for start, end in edges], study.views.up
    figure, axes = panels(3, height=min(3.6 * picture_aspect(lengths, up), 5) + 0.8, fitted=True)
    for panel, title, values, surfaces in zip(
        axes,
        KINDS,
        (truth, prediction, error),
        (sides, sides, [(1, level, WRONG)]),
        strict=True,
    ):
        bodies = [sign * (values - threshold) for sign, threshold, _ in surfaces]
        layers = _with_solids(np.stack(bodies), solid)
        colours = [colour for *_, colour in surfaces] + [SOLID_COLOUR]
        draw_bodies(panel, layers, colours, lengths, up)
        panel.set_title(f"{title}, one step", fontsize="medium")
    limits = dict(zip((-1, 1), apart(low, high), strict=True))
    labels = [(f"{name} {'<>'[sign > 0]} {limits[sign]}", colour) for sign, _, colour in sides]
    labels.append((f"size of the error > {number(level)}", WRONG))
    handles = [Patch(color=colour) for _, colour in labels]
    texts = [literal(text) for text, _ in labels]
    figure.legend(handles, texts, loc="outside lower center", ncols=3, frameon=False)
    section.figures["isosurfaces"] = figure
    section.notes = [
        f"Each surface of the simulation encloses {ENCLOSED:.0%} of the fluid, and the surrogate "
        f"is drawn at the same levels. The third encloses the {ENCLOSED:.0%} where the error of "
        "the whole vector is largest."
    ]
    if extent(region) != grid.shape:
        section.notes.append(f"Shown are {'×'.join(map(str, extent(region)))} cells of the grid.")
    return section


def _with_solids(bodies: Float[np.ndarray, "layer x y z"], solid: np.ndarray) -> np.ndarray:
    """Layers of like size, which end at solids, and one more for the solids."""
    bodies = np.nan_to_num(bodies / (np.nanstd(bodies[0]) or 1), nan=-1)
    return np.concatenate([bodies, np.where(solid, 1, -1)[None]]) if solid.any() else bodies


def _slice_figure(study: Study) -> Figure:
    plane, channel = study.views.planes[0], featured_channel(study)
    steps = sorted({1, max(study.views.slices)})
    values = np.stack([study.views.slices[step][0][:, channel].swapaxes(1, 2) for step in steps])
    left, right, bottom, top = plane.extent
    height = np.clip(2.9 * (top - bottom) / (right - left), 0.9, 4) + 0.6
    figure, flat = panels(3 * len(steps), height=height, fitted=True)
    name, scale = literal(study.model.channels[channel]), field_range(values[:, 0])
    for row, (step, (truth, prediction)) in enumerate(zip(steps, values, strict=True)):
        axes, limit = flat[3 * row : 3 * row + 3], error_limit(prediction - truth)
        for panel, kind, image in zip(
            axes, KINDS, (truth, prediction, prediction - truth), strict=True
        ):
            is_error = kind == KINDS[2]
            low, high = (-limit, limit) if is_error else scale
            colours = colormaps[DIVERGING if is_error else SEQUENTIAL].with_extremes(
                bad=SOLID_COLOUR
            )
            drawn = panel.imshow(
                image, colours, origin="lower", extent=plane.extent, vmin=low, vmax=high
            )
            panel.set_title(f"{kind}, step {step}", fontsize="medium")
            panel.set_xlabel(AXES[plane.axes[0]])
            if kind == KINDS[0]:
                panel.set_ylabel(
                    f"{AXES[plane.axes[1]]}, at {plane_title(study.model.grid, plane)}"
                )
            else:
                panel.tick_params(labelleft=False)
                bar = panel.inset_axes((1.04, 0, 0.05, 1))
                figure.colorbar(drawn, cax=bar, label="error" if is_error else name)
    return figure
