"""From nothing to a trained and scored surrogate of a small flow."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.scoring import evaluate, unseen_pairs
from scalesplit.files import staged
from scalesplit.report.plotting import DIVERGING, panels
from scalesplit.training.trainer import train
from scalesplit.workflows.simulate import simulate

SIZE, FRAMES, MINUTES = 32, 40, 1.25
MARKER = ".scalesplit-demo"


def run_demo(
    out: str | Path, *, device: str | torch.device = "auto"
) -> tuple[dict[str, Any], Path]:
    """Simulate, train and score in the folder `out`; what an earlier demo finished is reused."""
    out = Path(out).expanduser()
    if out.exists() and not (out / MARKER).exists() and (out.is_file() or any(out.iterdir())):
        raise ScaleSplitError(f"{out} exists and is not a demo's folder; choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()
    flow, picture = out / "isotropic.h5", out / "slices.png"
    if not flow.exists():
        simulate("isotropic", flow, size=SIZE, frames=FRAMES, device=device)
    data = open_dataset(flow)
    model = train(data, out / "run", minutes=MINUTES, device=device)
    pair = unseen_pairs(model, data)[0]
    plane = (data.channels.index("velocity_x"), ..., SIZE // 2)
    truth, prediction = data.frame(pair.end)[plane], model.predict(data.frame(pair.start))[plane]
    figure, axes = panels(3)
    limit = np.abs(truth).max()
    images = {"truth": truth, "prediction": prediction, "error": prediction - truth}
    for panel, (title, values) in zip(axes, images.items(), strict=True):
        image = panel.imshow(values.T, origin="lower", cmap=DIVERGING, vmin=-limit, vmax=limit)
        panel.set_title(title)
    figure.colorbar(image, ax=axes, label="velocity_x")
    with staged(picture) as partial:
        figure.savefig(partial, format="png")
    return evaluate(model, data), picture
