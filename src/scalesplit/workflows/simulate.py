"""Running an example solver and writing its frames."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from scalesplit.data.writers.series import check_output, create_series
from scalesplit.errors import ScaleSplitError
from scalesplit.files import user_path
from scalesplit.flows import isotropic, mhd, urban
from scalesplit.flows.flow import Flow
from scalesplit.flows.seeding import case_seed
from scalesplit.grid.grid import Shape
from scalesplit.hardware import choose_device
from scalesplit.memory import GIB
from scalesplit.progress import note, progress_bar

SIZES = range(16, 1025)
LONGEST_EXTENT = 16
MOST_FRAMES = 1_000_000


@dataclass(frozen=True)
class Example:
    """A solver, its default amount of data, and its peak memory for each of `size`³ cells."""

    create: Callable[..., Flow]
    frames: int
    trajectories: int
    bytes_per_cell: int
    # The options that only some flows take, and the parameters that can be set.
    options: tuple[str, ...] = ("store_force",)
    parameters: tuple[str, ...] = ()
    size: int = 64


EXAMPLES = {
    "isotropic": Example(
        isotropic.create,
        frames=160,
        trajectories=1,
        bytes_per_cell=1000,
        parameters=("viscosity", "random_force"),
    ),
    "mhd": Example(
        mhd.create, frames=12, trajectories=3, bytes_per_cell=800, parameters=("alfvenic_mach",)
    ),
    "urban": Example(
        urban.create,
        frames=160,
        trajectories=1,
        bytes_per_cell=500,
        options=("directions", "layouts"),
    ),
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
    parameters: Mapping[str, float | Sequence[float]] | None = None,
    extent: Sequence[int] = (1, 1, 1),
    store_force: bool = False,
    seed: int = 0,
    device: str | torch.device = "auto",
    overwrite: bool = False,
) -> Path:
    """Write `trajectories` independent runs of `frames` frames, on about `size`³ cells.

    Urban runs go through the wind `directions` on each of `layouts` districts, by default once.
    Each combination of the values in `parameters` is a case with that many runs. `extent` makes
    the domain a whole number of times as long, and `store_force` stores the random force.
    """
    if kind not in EXAMPLES:
        raise ScaleSplitError(f"No flow '{kind}'; choose from {', '.join(EXAMPLES)}.")
    example = EXAMPLES[kind]
    given = {"directions": directions, "layouts": layouts, "store_force": store_force or None}
    options = {name: value for name, value in given.items() if value is not None}
    if foreign := sorted(set(options) - set(example.options)):
        takers = " or ".join(name for name in EXAMPLES if foreign[0] in EXAMPLES[name].options)
        raise ScaleSplitError(
            f"--{foreign[0].replace('_', '-')} is for the {takers} flow, not for {kind}."
        )
    if trajectories is None and (directions is not None or layouts is not None):
        trajectories = max(len([0] if directions is None else directions) * (layouts or 1), 1)
    size = example.size if size is None else size
    frames = example.frames if frames is None else frames
    trajectories = example.trajectories if trajectories is None else trajectories
    _check_counts(size, frames, trajectories, seed)
    cases, extent = _cases(kind, parameters or {}, frames * trajectories), _whole_extent(extent)
    out = user_path(out)
    check_output(out, overwrite=overwrite)
    device = choose_device(device)
    flows = [
        example.create(
            size=size, seed=case_seed(seed, case), device=device, extent=extent, **options, **case
        )
        for case in cases
    ]
    cells = size**3 * math.prod(extent) * max(flow.refinement_cost for flow in flows)
    _require_memory(example.bytes_per_cell * cells, device)
    runs = list(itertools.product(flows, range(trajectories)))
    first, total = flows[0], frames * len(runs)
    with create_series(
        out,
        grid=first.grid,
        fields=first.fields,
        forcing=first.forcing,
        times=[first.interval * np.arange(frames)] * len(runs),
        static_channels=first.static_channels,
        parameters={name: [flow.parameters[name] for flow, _ in runs] for name in first.parameters},
        overwrite=overwrite,
    ) as series:
        shape = "×".join(map(str, first.grid.shape))
        note(
            f"Simulating {total} frames of {kind} flow, {shape}, on {device}; spin-up comes first."
        )
        with progress_bar("Simulating") as show:
            for place, (flow, index) in enumerate(runs):
                trajectory = flow.trajectory(index)
                if trajectory.static is not None:
                    series.write_static(trajectory.static.cpu().numpy(), place)
                for frame, values in enumerate(itertools.islice(trajectory.frames, frames)):
                    if not values.isfinite().all():
                        raise ScaleSplitError(f"The {kind} solver diverged; try another --seed.")
                    series.write(values.cpu().numpy(), frame, place)
                    show((place * frames + frame + 1) / total)
    return out


def _cases(kind: str, parameters: Mapping[str, Any], frames_each: int) -> list[dict[str, float]]:
    known, rows = EXAMPLES[kind].parameters, {}
    for name, given in parameters.items():
        if name not in known:
            choice = f"choose from {', '.join(known)}" if known else "it has none"
            raise ScaleSplitError(f"The {kind} flow has no parameter '{name}' to set; {choice}.")
        try:
            rows[name] = np.ravel(given).astype(str).astype(float).tolist()
        except ValueError:
            rows[name] = []
        if not 0 < len(set(rows[name])) == len(rows[name]):
            raise ScaleSplitError(f"Give {name} one or more different numbers, not {given!r}.")
    if frames_each * math.prod(map(len, rows.values())) > MOST_FRAMES:
        raise ScaleSplitError(f"All cases together may have at most {MOST_FRAMES:,} frames.")
    return [dict(zip(rows, values, strict=True)) for values in itertools.product(*rows.values())]


def _whole_extent(extent: Sequence[int]) -> Shape:
    if np.shape(extent) != (3,) or any(n not in range(1, LONGEST_EXTENT + 1) for n in extent):
        raise ScaleSplitError(
            f"--extent takes three whole numbers from 1 to {LONGEST_EXTENT}, such as 2,1,1."
        )
    return int(extent[0]), int(extent[1]), int(extent[2])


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


def _require_memory(needed: float, device: torch.device) -> None:
    if needed > (free := _free_memory(device)):
        raise ScaleSplitError(
            f"This simulation needs about {needed / GIB:.1f} GiB of memory on {device}, but "
            f"{free / GIB:.1f} GiB is free; ask for a smaller one."
        )
