"""Spectra and structure functions beside the simulation's."""

import numpy as np

from scalesplit.data.fields import MAGNETIC_FIELD, VELOCITY
from scalesplit.evaluation.driver import SIMULATION, SURROGATE
from scalesplit.evaluation.physics.scales import ORDERS, SHELLS
from scalesplit.evaluation.study import Study
from scalesplit.grid.grid import AXES
from scalesplit.report.content import Curve, Section
from scalesplit.report.plotting import OTHER_STYLES, STYLES, panels, plot

NO_VELOCITY = "The data have no vector field named velocity."
TITLES = {VELOCITY: "Velocity", MAGNETIC_FIELD: "Magnetic field"}


def spectra_section(study: Study) -> Section:
    section, physics = Section("Energy and error spectra"), study.physics
    if not physics.spectra:
        section.left_out = _why_not(study) if physics.vectors else NO_VELOCITY
        return section
    section.notes = [
        "Where the error's spectrum reaches the simulation's, that scale is no longer predicted. "
        "Spectra integrate to half the mean square, with no weighting by density.",
        *_spectral_method(study),
    ]
    for field, direction in dict.fromkeys(key[:2] for key in physics.spectra):
        name = f"{field}_spectrum" + ("" if direction == SHELLS else f"_{direction}")
        title = TITLES[field] + ("" if direction == SHELLS else f" along {direction}")
        curves = _spectral_curves(study, field, direction)
        if not np.isfinite(curves[1].lines[SIMULATION]).any():
            section.notes.append(f"{title} is left out: every line meets a solid.")
            continue
        section.figures[name], axes = panels(len(curves))
        for panel, (step, curve) in zip(axes, curves.items(), strict=True):
            section.curves[f"{name}_step_{step}"] = curve
            if panel is not axes[0]:
                panel.sharey(axes[0])
            plot(panel, curve, f"{title}, step {step}", log="xy", legend=step in (1, max(curves)))
    return section


def structure_section(study: Study) -> Section:
    section, physics = Section("Structure functions"), study.physics
    if not physics.structure:
        section.left_out = _why_not(study) if VELOCITY in physics.vectors else NO_VELOCITY
        return section
    last = physics.detailed_steps[-1]
    section.notes = [
        f"Moments of the longitudinal velocity increment between fluid cells, at step {last}. A "
        "negative third moment marks energy passing to small scales.",
        *_stretched(study),
    ]
    for (direction, step), functions in physics.structure.items():
        for index, order in enumerate(ORDERS):
            section.curves[f"structure_{order}_{direction}_step_{step}"] = Curve(
                "separation (length units)",
                functions[SIMULATION].separations,
                f"mean of increment{'²³⁴'[index]}",
                {source: entry.moments[index] for source, entry in functions.items()},
            )
    figure, axes = panels(len(ORDERS), height=3.3, fitted=True)
    section.figures["structure_functions"] = figure
    for panel, order in zip(axes, ORDERS, strict=True):
        for axis in physics.axes:
            curve = section.curves[f"structure_{order}_{AXES[axis]}_step_{last}"]
            plot(panel, curve, f"Order {order}", log="x" if order % 2 else "xy", legend=False)
            for line, source in zip(panel.lines[-len(curve.lines) :], curve.lines, strict=True):
                line.set(color=OTHER_STYLES[axis][0], label=f"{source}, {AXES[axis]}")
                line.set(linestyle=STYLES[source][1], marker="os^"[axis] * (source == SURROGATE))
    figure.legend(handles=list(axes[0].lines), loc="outside lower center", ncols=6, frameon=False)
    return section


def _spectral_curves(study: Study, field: str, direction: str) -> dict[int, Curve]:
    """By step."""
    physics, curves = study.physics, {}
    reference = physics.spectra[field, direction, 1][SIMULATION]
    # Shells past the coarsest axis's last wave lie partly outside the grid.
    limit = np.pi / max(study.model.grid.spacing) if direction == SHELLS else np.inf
    shown = (reference.wavenumbers > 0) & (reference.wavenumbers < limit * 1.001)
    for (*key, step), spectra in physics.spectra.items():
        if key == [field, direction]:
            lines = {name: entry.energy[shown] for name, entry in spectra.items()}
            wavenumbers = reference.wavenumbers[shown]
            curves[step] = Curve("k (radians / length unit)", wavenumbers, "E(k)", lines)
    return curves


def _spectral_method(study: Study) -> list[str]:
    if study.physics.uses_shells:
        return ["Energy is summed over spherical shells of wavenumber."]
    if study.physics.suits_shells:
        return ["A 3D transform does not fit the memory limit, so these are spectra along lines."]
    return [
        "The domain is not an evenly spaced periodic box of fluid, so these are mean spectra of "
        "the lines that meet no solid. Lines that are not periodic lose their mean and are "
        "tapered by a Hann window.",
        *_stretched(study),
    ]


def _stretched(study: Study) -> list[str]:
    names = [name for axis, name in enumerate(AXES) if axis not in study.physics.axes]
    return [f"Left out along {', '.join(names)}: unevenly spaced, or under 4 cells."] * bool(names)


def _why_not(study: Study) -> str:
    return " ".join(_stretched(study))
