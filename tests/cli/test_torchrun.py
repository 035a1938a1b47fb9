import json
import subprocess
import sys

import numpy as np
import pytest
from toy_flows import RECIPES, dataset

import scalesplit
from scalesplit.training.recipes.recipe import flattened
from scalesplit.workflows.convert import convert


def on_two_ranks(command):
    launcher = "torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    arguments = [
        sys.executable,
        "-m",
        *launcher.split(),
        "-m",
        "--",
        "scalesplit",
        *command.split(),
    ]
    result = subprocess.run([*arguments, "--device", "cpu"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("recipe", RECIPES)
def test_two_ranks_give_what_one_process_does(recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    convert(dataset(), "flow.h5")
    data = scalesplit.open_dataset("flow.h5")
    # One batch that leaves a rank idle, and one that divides unevenly.
    batches = {"parent_training.batch": 1, "fine_tuning.batch": 3, "precision": "float32"}
    settings = flattened(RECIPES[recipe]) | batches
    if recipe == "default":
        # SOAP's first bases are arbitrary where a gradient has no rank, so rounding turns them.
        settings["fine_tuning.optimizer"] = "adamw"
        settings["constraints"] = "divergence:velocity,bounds:pressure:-3:3"
    alone = scalesplit.train(data, "alone", recipe=recipe, settings=settings, device="cpu")
    assignments = " ".join(f"--set {key}={value}" for key, value in settings.items())
    assert on_two_ranks(f"train flow.h5 --out shared --recipe {recipe} {assignments}") == "shared\n"
    shared = scalesplit.load("shared", device="cpu", precision="float32")
    # Not the weights: a normalized block ignores its mean mode, whose gradient is pure rounding.
    first = data.frame(0)
    np.testing.assert_allclose(shared.predict(first), alone.predict(first), rtol=0, atol=2e-4)

    model = scalesplit.load("alone", device="cpu")
    if recipe == "paper":
        scores = json.loads(on_two_ranks("evaluate alone --json"))
        assert scores["one_step_nmse"] == pytest.approx(
            scalesplit.evaluate(model)["one_step_nmse"], rel=1e-3
        )
    else:
        on_two_ranks("predict alone flow.h5 --start 0 --steps 2 --out rollout.h5")
        *_, expected = model.rollout(data.frame(0), 2)
        np.testing.assert_allclose(
            scalesplit.open_dataset("rollout.h5").frame(2), expected, atol=2e-3
        )
