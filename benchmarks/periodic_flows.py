"""Measure how turbulent the files from `simulate isotropic` and `simulate mhd` are.

python benchmarks/periodic_flows.py isotropic.h5 mhd.h5 --figure periodic-flows.png
"""

import argparse
import math
from pathlib import Path

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scalesplit.data.dataset import Dataset
from scalesplit.data.opening import open_dataset
from scalesplit.flows import isotropic

Frames = Float[np.ndarray, "frame channel x y z"]
SPACE = (-3, -2, -1)


def first_trajectory(data: Dataset) -> Frames:
    return np.stack([data.frame(index) for index in range(data.frame_count())])


def wavevectors(size: int) -> Float[np.ndarray, "3 x y z"]:
    return np.stack(np.meshgrid(*[np.fft.fftfreq(size, 1 / size)] * 3, indexing="ij"))


def mean_power(frames: Frames) -> Float[np.ndarray, "x y z"]:
    """Half the squared amplitude of each mode, summed over channels."""
    transforms = (np.fft.fftn(frame, axes=SPACE, norm="forward") for frame in frames)
    return sum((np.abs(transform) ** 2).sum(0) for transform in transforms) / (2 * len(frames))


def plot_spectrum(axes: Axes, power: Float[np.ndarray, "x y z"], label: str) -> None:
    """Draw the sums over shells, and print their slope and range."""
    size = len(power)
    shells = np.rint(np.linalg.norm(wavevectors(size), axis=0)).astype(int)
    wavenumbers = np.arange(1, size // 2)
    spectrum = np.bincount(shells.ravel(), power.ravel())[wavenumbers]
    axes.loglog(wavenumbers, spectrum, label=label)
    fitted = (wavenumbers >= 3) & (wavenumbers <= size / 6)
    slope = np.polyfit(np.log(wavenumbers[fitted]), np.log(spectrum[fitted]), 1)[0]
    decades = math.log10(spectrum.max() / spectrum[-1])
    print(f"  {label} spectrum: slope {slope:.2f} over k = 3..{size // 6}, {decades:.1f} decades")


def correlation(frames: Frames, lag: int) -> float:
    """The mean cosine similarity of frames `lag` apart, with each channel standardized."""
    mean = frames.mean((0, *SPACE), keepdims=True, dtype=np.float64).astype(np.float32)
    flat = ((frames - mean) / frames.std((0, *SPACE), keepdims=True)).reshape(len(frames), -1)
    flat /= np.linalg.norm(flat, axis=1, keepdims=True)
    return float(np.mean([a @ b for a, b in zip(flat[lag:], flat, strict=False)]))


def report_isotropic(data: Dataset, axes: Axes) -> None:
    frames, size = first_trajectory(data), data.shape[0]
    points = isotropic.REFINEMENT * size
    viscosity = isotropic.viscosity_for(points)
    speeds = np.sqrt((frames[:, 1:] ** 2).mean((1, *SPACE)))
    power = mean_power(frames[:, 1:])
    # Slightly low: the stored grid sees the smallest scales at aliased wavenumbers.
    dissipation = 2 * viscosity * (power * (wavevectors(size) ** 2).sum(0)).sum()
    reynolds = speeds.mean() ** 2 * math.sqrt(15 / (viscosity * dissipation))
    cells = speeds.mean() * data.pairs()[0].interval / data.grid.spacing[0]
    print(f"  rms velocity {speeds.mean():.3f} ({speeds.min():.3f} to {speeds.max():.3f})")
    print(f"  dissipation {dissipation:.3f}, Taylor Reynolds number {reynolds:.0f}")
    print(f"  k_max * Kolmogorov length {points / 3 * (viscosity**3 / dissipation) ** 0.25:.2f}")
    print(f"  cells a frame {cells:.3f}")
    print(f"  correlation after 1, 15: {correlation(frames, 1):.3f}, {correlation(frames, 15):.3f}")
    plot_spectrum(axes, power, "velocity")
    plot_spectrum(axes, mean_power(frames[:, :1]), "pressure")


def report_mhd(data: Dataset, axes: Axes) -> None:
    frames = first_trajectory(data)
    density, field, velocity = frames[:, :1], frames[:, 1:4], frames[:, 4:]
    speeds = np.sqrt((velocity**2).sum(1).mean(SPACE))
    local_mach = np.sqrt(density[:, 0] * (velocity**2).sum(1) / (field**2).sum(1))
    transform = np.fft.fftn(field[-1], axes=SPACE, norm="ortho")
    terms = wavevectors(data.shape[0]) * transform
    print(f"  sonic Mach {speeds.mean():.2f} ({speeds.min():.2f} to {speeds.max():.2f})")
    print(f"  mean local Alfvenic Mach {local_mach.mean():.2f}")
    print(f"  density {density.min():.2f} to {density.max():.2f}, deviation {density.std():.2f}")
    print(f"  div B over its terms {np.linalg.norm(terms.sum(0)) / np.linalg.norm(terms):.0e}")
    print(f"  correlation after 1, 2: {correlation(frames, 1):.3f}, {correlation(frames, 2):.3f}")
    for label, values in ("velocity", velocity), ("magnetic field", field), ("density", density):
        plot_spectrum(axes, mean_power(values), label)


def plot_slice(axes: Axes, data: Dataset, channel: str) -> None:
    plane = data.frame(-1)[data.channels.index(channel), :, :, 0]
    image = axes.imshow(plane.T, origin="lower", extent=(0, 2 * math.pi) * 2)
    axes.set(title=channel, xlabel="x", ylabel="y")
    axes.figure.colorbar(image, shrink=0.8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("isotropic", type=Path)
    parser.add_argument("mhd", type=Path)
    parser.add_argument("--figure", type=Path, help="where to draw slices and spectra")
    arguments = parser.parse_args()
    figure = Figure(figsize=(11, 6), layout="constrained")
    flows = ("isotropic", report_isotropic, "pressure"), ("mhd", report_mhd, "density")
    for (kind, report, scalar), (*panels, axes) in zip(flows, figure.subplots(2, 3), strict=True):
        print(kind)
        report(data := open_dataset(getattr(arguments, kind)), axes)
        for panel, channel in zip(panels, ("velocity_x", scalar), strict=True):
            plot_slice(panel, data, channel)
        axes.loglog([3, 20], [0.15, 0.15 * (20 / 3) ** (-5 / 3)], "k:", label="$k^{-5/3}$")
        axes.set(title=kind, xlabel="wavenumber $k$", ylabel="shell spectrum")
        axes.legend(frameon=False)
    if arguments.figure:
        figure.savefig(arguments.figure, dpi=80)


if __name__ == "__main__":
    main()
