"""Time the published networks and the default recipe beside `plain.py` and neuraloperator.

    python -m benchmarks.engine [--device cuda]

Ours goes through the code that `train` and `predict` use, patch sampling included, in its steady
state: compiled wherever a long run would be. The default is the model that 10 minutes buy. The
rivals get their patches for free.
"""

import argparse
import gc
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn

from benchmarks import plain
from benchmarks.timing import Work, machine, measure, prediction_work, random_model, update_work
from scalesplit.data.fields import Field
from scalesplit.grid.grid import Grid
from scalesplit.hardware import choose_dtype
from scalesplit.model.specification import Problem
from scalesplit.paper.published import JHTDB256, MHD64
from scalesplit.training.recipes import default
from scalesplit.training.recipes.budget import TrainingBudget
from scalesplit.training.recipes.recipe import Recipe


@dataclass(frozen=True)
class Case:
    name: str
    recipe: Recipe
    size: int
    fields: tuple[Field, ...]
    channels: int
    patches_per_axis: int
    # Cells a step, which decides whether the default recipe sweeps.
    travel: float


CASES = (
    Case("MHD64", MHD64, 64, (Field("density"), Field("b", 1), Field("velocity", 1)), 7, 6, 1.5),
    Case("JHTDB256", JHTDB256, 256, (Field("pressure"), Field("velocity", 1)), 4, 22, 0.55),
)
JOBS = ("Child update", "one field", "Parent update")


class Peer(nn.Module):
    """neuraloperator's FNO at the published Child's size: its 16 modes are the paper's 8."""

    def __init__(self, channels: int) -> None:
        from neuralop.models import FNO

        super().__init__()
        self.network = FNO((16, 16, 16), 2 * channels, channels, hidden_channels=64, n_layers=8)

    def forward(self, state: torch.Tensor, condition: torch.Tensor) -> torch.Tensor:
        return self.network(torch.cat([state, condition], 1))


@contextmanager
def rival_work(kind: str, case: Case, job: str, device: str) -> Iterator[Work]:
    recipe, channels = case.recipe, case.channels
    if job == "Parent update":
        settings, batch = recipe.parent.network, recipe.parent_training.batch
        network = plain.FNO(channels, settings.width, settings.depth, settings.modes)
        side, inputs = recipe.parent.patch or recipe.coarse, 1
    else:
        network = plain.FNO(channels) if kind == "plain" else Peer(channels)
        side, batch, inputs = 16, recipe.fine_tuning.batch, 2
    network.to(device)
    if job == "one field":
        fields = list(torch.randn(2, channels, *[case.size] * 3, device=device))
        patches = 216 if device == "cuda" else 24
        with torch.no_grad():
            yield lambda: plain.assemble(network, fields, 16, case.patches_per_axis, patches)
        return
    optimizer = torch.optim.AdamW(network.parameters(), lr=2e-3, weight_decay=1e-4)
    target, *given = torch.randn(1 + inputs, batch, channels, side, side, side, device=device)

    def update() -> None:
        optimizer.zero_grad()
        plain.nrmse(network(*given), target).backward()
        optimizer.step()

    yield update


@contextmanager
def our_work(kind: str, case: Case, job: str, device: str) -> Iterator[Work]:
    (name, precision), recipe = kind.split("-"), case.recipe
    if name == "default":
        problem = Problem(grid=Grid.uniform((case.size,) * 3), fields=case.fields)
        recipe = default.sized(
            TrainingBudget(problem, 10, torch.device(device), lambda: case.travel)
        )
    model = random_model(recipe, case.size, case.fields, device, precision)
    if job == "one field":
        yield prediction_work(model)
        return
    stage = "parent_training" if job == "Parent update" else "fine_tuning"
    with update_work(model, recipe, stage) as work:
        yield work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="*", help="such as plain peer published-float32")
    parser.add_argument("--jobs", nargs="*", default=JOBS, choices=JOBS)
    parser.add_argument("--sizes", nargs="*", choices=[case.name for case in CASES])
    arguments = parser.parse_args()
    device = arguments.device
    kinds = ["plain", *["peer"] * bool(importlib.util.find_spec("neuralop"))]
    precisions = ["bfloat16"] * (choose_dtype("auto", torch.device(device)) == torch.bfloat16)
    for name in ("published", "default"):
        kinds += [f"{name}-{precision}" for precision in (*precisions, "float32")]
    kinds = arguments.only or kinds
    print(machine(device))
    print("| sizes | job | code | seconds | speed | on the GPU |\n|---|---|---|---|---|---|")
    sizes = arguments.sizes or ["MHD64", *["JHTDB256"] * (device == "cuda")]
    for case in (case for case in CASES if case.name in sizes):
        for job in arguments.jobs:
            baseline = None
            for kind in kinds:
                if kind == "peer" and job == "Parent update":
                    continue
                make = rival_work if kind in ("plain", "peer") else our_work
                with make(kind, case, job, device) as work:
                    seconds, peak = measure(work, device, arguments.runs)
                del work
                gc.collect()
                baseline = seconds if kind == "plain" else baseline
                # The default's updates have another batch, so their times do not compare.
                alike = job == "one field" or not kind.startswith("default")
                speed = f"{baseline / seconds:.1f}x" if baseline and alike else ""
                name = "neuraloperator" if kind == "peer" else kind
                print(
                    f"| {case.name} | {job} | {name} | {seconds:.4g} | {speed} | {peak} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
