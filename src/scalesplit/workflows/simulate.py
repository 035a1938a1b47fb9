"""Running an example solver and writing its frames."""

import itertools
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import torch

from scalesplit.data.fields import channel_names
from scalesplit.data.writers.series import check_output, create_series
from scalesplit.errors import ScaleSplitError
from scalesplit.flows import isotropic, mhd, urban
from scalesplit.flows.flow import Flow
from scalesplit.hardware import choose_device
from scalesplit.memory import GIB
from scalesplit.progress import note, progress_bar

SIZES = range(16, 1025)
MOST_FRAMES = 1_000_000


@dataclass(frozen=True)
class Example:
    """A solver, its default amount of data, and its peak memory for each of `size`³ cells."""

    create: Callable[..., Flow]
    frames: int
    trajectories: int
    bytes_per_cell: int
    size: int = 64


EXAMPLES = {
    "isotropic": Example(isotropic.create, frames=160, trajectories=1, bytes_per_cell=1000),
    "mhd": Example(mhd.create, frames=12, trajectories=3, bytes_per_cell=800),
    "urban": Example(urban.create, frames=160, trajectories=1, bytes_per_cell=500),
}


def simulate(
    kind: str,
    out: str | Path,
    *,
    size: int | None = None,
    frames: int | None = None,
    trajectories: int | None = None,
    directions: Sequence[float] | None = None,
    layouts: int | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
    overwrite: bool = False,
) -> Path:
    """Write `trajectories` independent runs of `frames` frames, on about `size`³ cells.

    Urban runs go through the wind `directions` on each of `layouts` districts, by default once.
    """
    if kind not in EXAMPLES:
        raise ScaleSplitError(f"No flow '{kind}'; choose from {', '.join(EXAMPLES)}.")
    example = EXAMPLES[kind]
    given = {"directions": directions, "layouts": layouts}
    cases = {name: value for name, value in given.items() if value is not None}
    if cases and kind != "urban":
        raise ScaleSplitError(f"--{min(cases)} is for the urban flow, not for {kind}.")
    if cases and trajectories is None:
        trajectories = max(len(directions or [0]) * (layouts or 1), 1)
    size = example.size if size is None else size
    frames = example.frames if frames is None else frames
    trajectories = example.trajectories if trajectories is None else trajectories
    _check_counts(size, frames, trajectories, seed)
    out = Path(out).expanduser()
    check_output(out, overwrite=overwrite)
    device = choose_device(device)
    _require(example.bytes_per_cell * size**3, _free_memory(device), f"memory on {device}")

    flow = example.create(size=size, seed=seed, device=device, **cases)
    total = frames * trajectories
    frame_bytes = 4 * len(channel_names(flow.fields)) * math.prod(flow.grid.shape)
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    _require(total * frame_bytes, shutil.disk_usage(folder).free, f"disk space in {folder}")

    with create_series(
        out,
        grid=flow.grid,
        fields=flow.fields,
        times=[flow.interval * np.arange(frames)] * trajectories,
        static_channels=flow.static_channels,
        parameters=flow.parameters,
        overwrite=overwrite,
    ) as series:
        shape = "×".join(map(str, flow.grid.shape))
        note(
            f"Simulating {total} frames of {kind} flow, {shape}, on {device}; spin-up comes first."
        )
        with progress_bar("Simulating") as show:
            for index in range(trajectories):
                trajectory = flow.trajectory(index)
                if trajectory.static is not None:
                    series.write_static(trajectory.static.cpu().numpy(), index)
                for frame, values in enumerate(itertools.islice(trajectory.frames, frames)):
                    if not values.isfinite().all():
                        raise ScaleSplitError(f"The {kind} solver diverged; try another --seed.")
                    series.write(values.cpu().numpy(), frame, index)
                    show((index * frames + frame + 1) / total)
    return out


def _check_counts(size: int, frames: int, trajectories: int, seed: int) -> None:
    if size not in SIZES:
        raise ScaleSplitError(f"--size must be from {SIZES[0]} to {SIZES[-1]}, not {size}.")
    for option, value, least in (
        ("frames", frames, 1),
        ("trajectories", trajectories, 1),
        ("seed", seed, 0),
    ):
        if value < least:
            raise ScaleSplitError(f"--{option} must be at least {least}, not {value}.")
    if frames * trajectories > MOST_FRAMES:
        raise ScaleSplitError(f"--frames times --trajectories must be at most {MOST_FRAMES:,}.")


def _free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return psutil.virtual_memory().available


def _require(needed: int, free: int, resource: str) -> None:
    if needed > free:
        raise ScaleSplitError(
            f"This simulation needs about {needed / GIB:.1f} GiB of {resource}, but "
            f"{free / GIB:.1f} GiB is free; ask for a smaller one."
        )
