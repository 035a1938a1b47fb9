"""From nothing to a trained surrogate of a small flow, and its report."""

from pathlib import Path
from typing import Any, NamedTuple

import torch

from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.scoring import evaluate
from scalesplit.files import user_path
from scalesplit.report.document import png, write
from scalesplit.training.trainer import train
from scalesplit.workflows.report import build_report
from scalesplit.workflows.simulate import simulate

# The last tenth of the frames is the test set, which sets the length of the scored rollout.
SIZE, FRAMES, MINUTES = 32, 40, 1.25
LONG_STEPS = 100
# Marks a folder as a demo's own.
MARKER = ".scalesplit-demo"


class Demo(NamedTuple):
    scores: dict[str, Any]
    summary: list[str]
    picture: Path
    page: Path


def run_demo(out: str | Path, *, device: str | torch.device = "auto") -> Demo:
    """Work in the folder `out`. An earlier demo's data and training there are reused or resumed."""
    out = user_path(out)
    if out.exists() and not (out / MARKER).exists() and (out.is_file() or any(out.iterdir())):
        raise ScaleSplitError(f"{out} exists and is not a demo's folder; choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()
    flow, run, picture = out / "isotropic.h5", out / "run", out / "slices.png"
    if not flow.exists():
        simulate("isotropic", flow, size=SIZE, frames=FRAMES, device=device)
    data = open_dataset(flow)
    scores = evaluate(train(data, run, minutes=MINUTES, device=device), data)
    report = build_report(run, data, long_steps=LONG_STEPS, device=device)
    write(picture, png(report.figures["slices"]))
    return Demo(scores, report.summary, picture, report.save(out / "report.html", overwrite=True))
