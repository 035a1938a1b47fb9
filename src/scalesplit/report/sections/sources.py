"""Where the error comes from: the Parent or the Child, and the place in a patch."""

import numpy as np
import torch
from matplotlib.ticker import MaxNLocator

from scalesplit.evaluation.study import Study
from scalesplit.grid.grid import AXES
from scalesplit.report.content import Cell, Curve, Section, Table, counted, number
from scalesplit.report.plotting import SEQUENTIAL, padded, panels, plot

DIVERGED = "The surrogate diverged in its first step."
# Shares of the one-step error that the true coarse future must remove.
LARGE_GAIN, SMALL_GAIN = 0.25, 0.05


def parent_readout(rho_squared: float, error: float) -> str:
    gain = 1 - rho_squared / error if error > 0 else 0.0
    if gain >= LARGE_GAIN:
        verdict = "A better Parent would help"
    elif gain >= SMALL_GAIN:
        verdict = "A better Parent would help a little"
    else:
        verdict = "A better Parent would not help this Child"
    change = f"{abs(gain):.0%} {'lower' if gain >= 0 else 'higher'}"
    return f"{verdict}: with a perfect coarse forecast, the one-step error is {change}."


def decomposition_section(study: Study) -> Section:
    title = "Would a better Parent help?"
    if study.anatomy is None or study.model.parent is None:
        return Section(title, left_out="This needs a model with both a Parent and a Child.")
    if not study.anatomy.decompositions:
        return Section(title, left_out=DIVERGED)
    parts = torch.stack(study.anatomy.decompositions).nanmean(0)
    parts = torch.cat([parts, parts.nanmean(1, keepdim=True)], 1).T.tolist()
    totals = [rho + eta + 2 * chi for rho, eta, chi in parts]
    rows: list[list[Cell]] = [
        [name, rho**0.5, eta**0.5, chi, rho, total]
        for name, (rho, eta, chi), total in zip(
            [*study.model.channels, "mean"], parts, totals, strict=True
        )
    ]
    columns = ["channel", "rho", "eta", "chi", "NMSE with a perfect Parent", "NMSE"]
    pairs = counted(len(study.anatomy.decompositions), "test pair")
    readout = parent_readout(parts[-1][0], totals[-1])
    explanation = (
        "The Child is run a second time, on the true coarse future instead of the Parent's "
        "forecast. Rho is its error then, eta is how far the real forecast moves its answer, and "
        "chi is the product of the two, so that NMSE = rho² + eta² + 2 chi. No Parent knows the "
        "future, and a Child retrained on a better Parent may gain more: a guide, not a bound."
    )
    return Section(
        title,
        notes=[readout, explanation],
        tables={"decomposition": Table(f"One step, {pairs}", columns, rows)},
        findings=[readout],
    )


def position_section(study: Study) -> Section:
    section, anatomy = Section("Error by position in the Child's patch"), study.anatomy
    if anatomy is None or not anatomy.patch_count:
        section.left_out = DIVERGED if anatomy else "The model has no Child."
        return section
    errors = np.ma.masked_invalid(anatomy.error_by_position)
    interior = np.zeros(errors.shape, bool)
    interior[1:-1, 1:-1, 1:-1] = True
    thirds = tuple(slice(size // 3, size - size // 3) for size in errors.shape)
    faces, centre = (
        float(np.ma.filled(part.mean(), np.nan)) for part in (errors[~interior], errors[thirds])
    )
    section.notes = [
        f"One-step NMSE in {anatomy.patch_count} randomly placed patches of "
        f"{'×'.join(map(str, anatomy.patch))} cells: {number(faces)} on their faces and "
        f"{number(centre)} at their centre.",
        "This Child reads a halo round each tile, so the error should not depend on the position, "
        "and tiles meet without a seam."
        if anatomy.child.network.halo
        else "These are patches before blending. A prediction overlaps them and gives their faces "
        "little weight.",
    ]
    if not all(study.model.grid.periodic):
        section.notes.append("A slope along an axis that is not periodic reflects the flow itself.")
    longest = max(anatomy.patch)
    lines = {}
    for axis, name in enumerate(AXES):
        profile = errors.mean(tuple(other for other in range(3) if other != axis)).filled(np.nan)
        lines[f"along {name}"] = padded(profile, longest)
    curve = Curve("cell in the patch", np.arange(longest), "NMSE", lines)
    section.curves["error_by_position"] = curve
    figure, (left, right) = panels(2, height=3.2)
    section.figures["error_by_position"] = figure
    image = left.imshow(errors[:, :, thirds[2]].mean(2).T, origin="lower", cmap=SEQUENTIAL, vmin=0)
    left.set(xlabel="cell along x", ylabel="cell along y")
    for ticks in (left.xaxis, left.yaxis):
        ticks.set_major_locator(MaxNLocator(5, integer=True))
    left.set_title("Middle third of z", fontsize="medium")
    figure.colorbar(image, label="NMSE")
    plot(right, curve, "Mean over the other axes")
    right.set_ylim(bottom=0)
    return section
