"""Energy, enstrophy, divergence and the statistics of gradients, beside the simulation's."""

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter

from scalesplit.data.fields import MAGNETIC_FIELD, VELOCITY
from scalesplit.evaluation.driver import SIMULATION, SURROGATE
from scalesplit.evaluation.physics.turbulence import (
    GRADIENT_EDGES,
    Q_EDGES,
    R_EDGES,
    Densities,
    centres,
)
from scalesplit.evaluation.study import Study
from scalesplit.report.content import Cell, Curve, Section, Table
from scalesplit.report.plotting import GREY, STYLES, label, panels, plot
from scalesplit.report.sections.spectra import NO_VELOCITY

# Each curve's name, then its field, its member of `Averages`, its title and its formula.
QUANTITIES = {
    "energy": (VELOCITY, "energy", "Kinetic energy", "mean |u|² / 2"),
    "enstrophy": (VELOCITY, "enstrophy", "Enstrophy", "mean |curl u|² / 2"),
    "divergence": (VELOCITY, "divergence", "Divergence", "rms div u / rms |grad u|"),
    "magnetic_energy": (MAGNETIC_FIELD, "energy", "Magnetic energy", "mean |B|² / 2"),
    "current": (MAGNETIC_FIELD, "enstrophy", "Current", "mean |curl B|² / 2"),
    "magnetic_divergence": (
        MAGNETIC_FIELD,
        "divergence",
        "Magnetic divergence",
        "rms div B / rms |grad B|",
    ),
    "skewness": (VELOCITY, "skewness", "Gradient skewness", "skewness"),
    "flatness": (VELOCITY, "flatness", "Gradient flatness", "flatness"),
}
CONTOURS = (1e-3, 1e-2, 1e-1)


def averages_section(study: Study) -> Section:
    section, physics = Section("Energy, enstrophy and divergence"), study.physics
    if not physics.vectors:
        section.left_out = NO_VELOCITY
        return section
    differences = (
        "second-order differences, which skip the cells beside a solid"
        if study.model.problem.has_solids
        else "fourth-order differences"
    )
    section.notes = [
        f"Volume averages over the fluid, in the data's units. Both flows' gradients are "
        f"{differences}. These are not the solver's, so even incompressible data show some "
        "divergence: compare the surrogate's with the simulation's, not with zero. Skewness and "
        "flatness pool du/dx, dv/dy and dw/dz; a Gaussian has 0 and 3."
    ]
    chosen = {name: entry for name, entry in QUANTITIES.items() if entry[0] in physics.vectors}
    section.figures["averages"], axes = panels(len(chosen), height=2.6)
    rows: list[list[Cell]] = []
    columns = [
        (source, step) for step in physics.detailed_steps for source in (SIMULATION, SURROGATE)
    ]
    for panel, (name, (field, member, title, formula)) in zip(axes, chosen.items(), strict=True):
        series = {
            source: {
                step: getattr(entry, member)
                for step, entry in physics.averages[field, source].items()
            }
            for source in (SIMULATION, SURROGATE)
        }
        steps = np.array(sorted(series[SIMULATION] | series[SURROGATE]))
        lines = {
            source: [known.get(step, np.nan) for step in steps] for source, known in series.items()
        }
        section.curves[name] = Curve("step", steps, formula, lines)
        plot(panel, section.curves[name], title, legend=panel is axes[0])
        # From zero, so that a small change looks small.
        panel.update_datalim([(1, 0)])
        panel.autoscale_view()
        rows.append([title, *(series[source].get(step) for source, step in columns)])
    headings = [f"{source}, step {step}" for source, step in columns]
    section.tables["averages"] = Table("Along the rollout", ["quantity", *headings], rows)
    return section


def gradients_section(study: Study) -> Section:
    section, physics = Section("Gradient distributions and Q-R"), study.physics
    if not physics.densities:
        no_gradients = "The simulation's velocity has no rotation or no stretching to scale by."
        section.left_out = no_gradients if VELOCITY in physics.vectors else NO_VELOCITY
        return section
    section.notes = [
        "Both flows are scaled by the simulation's gradients, so a surrogate that smooths the flow "
        "has narrower distributions. Q and R are the invariants of the gradient's traceless part, "
        "and Qw is a quarter of the mean squared vorticity. Contours of their joint density lie at "
        f"{', '.join(map(str, CONTOURS))}, after smoothing over a bin; turbulence draws a "
        "teardrop along the right branch of the grey line."
    ]
    count = len(physics.densities)
    section.figures["gradients"], axes = panels(2 * count, 4, height=3.1)
    for index, (step, densities) in enumerate(physics.densities.items()):
        lines = {source: entry.gradient for source, entry in densities.items()}
        axis = "du/dx / simulation's deviation"
        curve = Curve(axis, centres(GRADIENT_EDGES), "probability density", lines)
        section.curves[f"gradient_pdf_step_{step}"] = curve
        plot(axes[2 * index], curve, f"Gradients, step {step}", log="y", legend=index == 0)
        _draw_invariants(axes[2 * index + 1], densities, step)
        for source, entry in densities.items():
            rows = {
                f"Q/Qw = {q:.3f}": row
                for q, row in zip(centres(Q_EDGES), entry.invariants.T, strict=True)
            }
            curve = Curve("R / Qw^1.5", centres(R_EDGES), "probability density", rows)
            section.curves[f"q_r_{source}_step_{step}"] = curve
    return section


def _draw_invariants(panel: Axes, densities: dict[str, Densities], step: int) -> None:
    r, q = centres(R_EDGES), centres(Q_EDGES)
    fine = np.linspace(r[0], r[-1], 201)
    # Below this line the gradient's eigenvalues are real: the flow strains and does not swirl.
    panel.plot(fine, -np.cbrt(27 * fine**2 / 4), color=GREY, linewidth=0.6)
    for source, entry in densities.items():
        colour, dashes = STYLES[source]
        smooth = gaussian_filter(entry.invariants, 0.6).T
        panel.contour(r, q, smooth, CONTOURS, colors=colour, linestyles=dashes, linewidths=1.2)
    label(panel, "R / Qw^1.5", "Q / Qw", f"Q-R, step {step}")
