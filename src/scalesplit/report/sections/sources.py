"""Where the error comes from: the Parent or the Child, and the place in a patch."""

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scalesplit.evaluation.decomposition import ALONE
from scalesplit.evaluation.study import Study
from scalesplit.grid.grid import AXES
from scalesplit.report.content import Cell, Curve, Finding, Section, Table, counted, number
from scalesplit.report.plotting import SEQUENTIAL, label, padded, panels, plot

DIVERGED = "The surrogate diverged in its first step."
# Shares of the one-step error that the true coarse future must remove.
LARGE_GAIN, SMALL_GAIN = 0.25, 0.05


def parent_readout(rho_squared: float, error: float) -> Finding:
    gain = 1 - rho_squared / error if error > 0 else 0.0
    verdict = "would help" if gain >= LARGE_GAIN else "would help a little"
    verdict = verdict if gain >= SMALL_GAIN else "would not help"
    change = f"{abs(gain):.0%} {'lower' if gain >= 0 else 'higher'}"
    return Finding(
        "A better Parent",
        verdict,
        f"A better Parent {verdict}: with a perfect coarse forecast, this Child's one-step error "
        f"is {change if abs(gain) >= 0.005 else 'the same'}.",
    )


def decomposition_section(study: Study) -> Section:
    title = "Would a better Parent help?"
    if study.decomposition is None or study.model.parent is None:
        return Section(title, left_out="This needs a model with both a Parent and a Child.")
    if not study.decomposition.decompositions:
        return Section(title, left_out=DIVERGED)
    means = torch.stack(study.decomposition.decompositions).nanmean(0)
    parts = torch.cat([means, means.nanmean(1, keepdim=True)], 1).T.tolist()
    totals = [rho + eta + 2 * chi for rho, eta, chi in parts]
    rows: list[list[Cell]] = [
        [name, rho**0.5, eta**0.5, chi, rho, total]
        for name, (rho, eta, chi), total in zip(
            [*study.model.channels, "mean"], parts, totals, strict=True
        )
    ]
    columns = ["channel", "rho", "eta", "chi", "NMSE with a perfect Parent", "NMSE"]
    pairs = counted(len(study.decomposition.decompositions), "test pair")
    readout = parent_readout(parts[-1][0], totals[-1])
    explanation = (
        "The Child is run a second time, on the true coarse future instead of the Parent's "
        "forecast. Rho is its error then, eta is how far the real forecast moves its answer, and "
        "chi is the product of the two, so that NMSE = rho² + eta² + 2 chi. No Parent knows the "
        "future, and a Child retrained on a better Parent may gain more: a guide, not a bound."
    )
    return Section(
        title,
        notes=[readout.text, explanation],
        tables={"decomposition": Table(f"One step, {pairs}", columns, rows)},
        findings=[readout],
    )


def position_section(study: Study) -> Section:
    title, decomposition = "Error by position in the Child's patch", study.decomposition
    if decomposition is None:
        return Section(title, left_out="The model has no Child.")
    if decomposition.takes_whole_grid:
        return Section(title, left_out="The network takes the whole grid at once.")
    if not decomposition.patch_count:
        return Section(title, left_out=DIVERGED)
    errors = {
        kind: np.ma.masked_invalid(cube) for kind, cube in decomposition.error_by_position.items()
    }
    interior = np.zeros(decomposition.patch, bool)
    interior[1:-1, 1:-1, 1:-1] = True
    thirds = tuple(slice(size // 3, size - size // 3) for size in decomposition.patch)
    faces, centre = (
        float(np.ma.filled(errors[ALONE][part].mean(), np.nan)) for part in (~interior, thirds)
    )
    notes = [
        f"One-step NMSE in {decomposition.patch_count} randomly placed patches of "
        f"{'×'.join(map(str, decomposition.patch))} cells: {number(faces)} on their faces and "
        f"{number(centre)} at their centre.",
        "This Child reads a halo round each tile, so tiles meet without a seam: any pattern here "
        "comes from the flow in the sampled patches."
        if decomposition.child.network.halo
        else "A prediction overlaps its patches and gives their faces little weight. After "
        "blending, the error at the patches' real places should show no seam.",
    ]
    if not all(study.model.grid.periodic):
        notes.append("A slope along an axis that is not periodic reflects the flow itself.")
    longest = max(decomposition.patch)
    curves = {}
    for kind, cube in errors.items():
        lines = {
            f"along {name}": padded(cube.mean(tuple({0, 1, 2} - {axis})).filled(np.nan), longest)
            for axis, name in enumerate(AXES)
        }
        curves[kind] = Curve("cell in the patch", np.arange(longest), "NMSE", lines)
    maps = {kind: cube[:, :, thirds[2]].mean(2).filled(np.nan) for kind, cube in errors.items()}
    return Section(
        title,
        notes,
        curves={f"position_{kind.replace(' ', '_')}": curve for kind, curve in curves.items()},
        figures={"error_by_position": _position_figure(maps, curves[ALONE])},
    )


def _position_figure(maps: dict[str, np.ndarray], profiles: Curve) -> Figure:
    figure, (*squares, last) = panels(len(maps) + 1, height=3.3, fitted=True)
    top = np.nan_to_num(list(maps.values())).max() or 1
    for panel, (kind, values) in zip(squares, maps.items(), strict=True):
        image = panel.imshow(values.T, SEQUENTIAL, origin="lower", vmin=0, vmax=top)
        label(panel, "cell along x", "cell along y", f"{kind.capitalize()}, middle third of z")
        for ticks in (panel.xaxis, panel.yaxis):
            ticks.set_major_locator(MaxNLocator(5, integer=True))
    figure.colorbar(image, ax=squares, label="NMSE")
    plot(last, profiles, f"{ALONE.capitalize()}, mean over the other axes")
    last.set_ylim(bottom=0)
    return figure
