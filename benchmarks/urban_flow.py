"""Measure a simulated urban flow and draw it, for docs/flows.md.

python benchmarks/urban_flow.py urban.h5 --picture urban-flow.png
"""

import json
from pathlib import Path

import numpy as np
import torch
import typer
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.signal import periodogram

from scalesplit.data.fields import VELOCITY, Field, channel_slices
from scalesplit.data.opening import open_dataset
from scalesplit.files import refuse_existing
from scalesplit.flows import urban
from scalesplit.flows.urban_pressure import divergence
from scalesplit.grid.grid import Grid

PEDESTRIAN_METRES = 1.5


def mass_balance(size: int, direction: float = 235.0, seconds: int = 15) -> dict[str, float]:
    """The worst of each second of a short run, since files hold no velocities on cell faces."""
    grid = urban.district_grid(size)
    solver = urban.start_solver(grid, direction, layout=0, seed=0, device=torch.device("cpu"))
    worst = np.zeros(2)
    for _ in range(seconds):
        solver.advance(1.0)
        source = divergence([part.double() for part in solver.state[:3]], grid.spacing)
        worst = np.maximum(worst, [source.abs().max(), abs(source.sum()) / solver.supply])
    return {"cell_divergence_per_second": worst[0], "net_outflow_over_inflow": worst[1]}


def wake_spectrum(gusts: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Energy by wavenumber across the wind, just behind the last buildings and below the roofs."""
    length, _, height = grid.shape
    wake = gusts[:, :, round(0.9 * length) : -2, :, 1 : round(urban.ROOF_HEIGHT * height)]
    wavenumbers, power = periodogram(wake, 1 / grid.spacing[1], window="hann", axis=3)
    return wavenumbers[1:-1], power.sum(axis=1).mean(axis=(0, 1, 3))[1:-1] / 2


def draw(frame: np.ndarray, gusts: np.ndarray, solid: np.ndarray, grid: Grid) -> Figure:
    """`frame` holds temperature, then velocity."""
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.subplot_mosaic("AB;AC", width_ratios=(1.1, 1), height_ratios=(1, 2))
    x, y, z = grid.coordinates
    frame = np.where(solid, np.nan, frame)
    level = np.searchsorted(z, PEDESTRIAN_METRES)
    row = solid.sum(axis=(0, 2)).argmax()
    speed = np.linalg.norm(frame[1:, ..., level], axis=0)
    for key, values, (name, across), title, colours in (
        ("A", speed, ("y", y), f"Wind speed (m/s) at z = {z[level]:g} m", "viridis"),
        ("B", frame[0, :, row], ("z", z), f"Temperature (K) at y = {y[row]:g} m", "magma"),
    ):
        colours = colormaps[colours].with_extremes(bad="0.75")
        mesh = axes[key].pcolormesh(x, across, values.T, cmap=colours)
        axes[key].set(title=title, xlabel="x (m)", ylabel=f"{name} (m)", aspect="equal")
        figure.colorbar(mesh, shrink=0.7, aspect=20 if key == "A" else 6)
    wavenumbers, energy = wake_spectrum(gusts, grid)
    short = wavenumbers[len(wavenumbers) // 4 :]
    axes["C"].loglog(wavenumbers, energy, label="behind the district")
    guide = 1.5 * energy[-len(short)] * (short / short[0]) ** (-5 / 3)
    axes["C"].loglog(short, guide, "k:", label="slope -5/3")
    axes["C"].set(xlabel="wavenumber along y (1/m)", ylabel="gust energy (m³/s²)")
    axes["C"].legend(frameon=False)
    return figure


def main(data: Path, picture: Path | None = None, overwrite: bool = False) -> None:
    """DATA is from `scalesplit simulate urban`, with its default west wind."""
    if picture:
        refuse_existing(picture, overwrite=overwrite)
    dataset = open_dataset(data)
    grid, slices = dataset.grid, channel_slices(dataset.fields)
    order = np.r_[slices[Field("temperature")], slices[Field(VELOCITY, 1)]]
    frames = np.stack([dataset.frame(index)[order] for index in range(dataset.frame_count())])
    solid = dataset.read_static(tuple(slice(0, count) for count in grid.shape))[0] > 0
    velocity, temperature = frames[:, 1:], frames[:, 0, ~solid]
    mean = velocity.mean(axis=0)
    gusts = velocity - mean

    length, _, height = grid.shape
    canopy = np.s_[length // 3 :, :, : round(urban.ROOF_HEIGHT * height)]
    gustiness = gusts.var(axis=0).mean(axis=0)[canopy][~solid[canopy]].mean() ** 0.5
    sections = velocity[:, 0].mean(axis=(2, 3), dtype=np.float64)
    wavenumbers, energy = wake_spectrum(gusts, grid)
    short = wavenumbers >= 1 / (8 * grid.spacing[1])
    halves = [np.square(half).mean() for half in np.array_split(gusts, 2)]
    figures = {
        **mass_balance(size=2 * height),
        "cross_section_flux_error": np.abs(sections / sections[0, 0] - 1).max(),
        "wake_gust_rms": gustiness,
        "wake_mean_speed": np.linalg.norm(mean, axis=0)[canopy][~solid[canopy]].mean(),
        "spectral_slope_below_8_cells": np.polyfit(*np.log([wavenumbers, energy])[:, short], 1)[0],
        "gust_correlation_next_frame": (gusts[1:] * gusts[:-1]).mean() / np.mean(halves),
        "gust_energy_second_half_over_first": halves[1] / halves[0],
        "coldest_air": temperature.min(),
        "warmest_air": temperature.max(),
    }
    print(json.dumps({name: float(f"{value:.5g}") for name, value in figures.items()}, indent=2))
    if picture:
        draw(frames[-1], gusts, solid, grid).savefig(picture, dpi=80)


if __name__ == "__main__":
    typer.run(main)
