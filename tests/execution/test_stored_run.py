"""The runs in stored_runs/ are never rewritten: every later release must open them as they are."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import scalesplit
from scalesplit.execution.storage import read_json
from scalesplit.training.records import Run
from scalesplit.training.run_folder import RUN_FILE, read_history

STORED = Path(__file__).parent / "stored_runs"


@pytest.mark.parametrize("name", ["version-1-default", "version-1-paper", "version-2-default"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_stored_run_predicts_what_it_did(name, device):
    probe = load_file(STORED / name / "probe.safetensors")
    model = scalesplit.load(STORED / name, device=device, precision="float32")
    tolerance = 1e-4 if device == "cpu" else 1e-2
    np.testing.assert_allclose(model.predict(probe["state"]), probe["next"], atol=tolerance)
    assert np.abs(probe["next"] - probe["state"]).max() > 0.1
    stages = read_json(STORED / name / RUN_FILE, Run).recipe.stages
    assert {record.stage for record in read_history(STORED / name).records} == set(stages)


@pytest.mark.parametrize("name", ["version-1-default", "version-2-default"])
def test_a_stored_run_has_no_ceiling_on_its_energy(name):
    tensors = load_file(STORED / name / "model.safetensors")
    assert any(np.isfinite(tensors[key]).any() for key in tensors if key.endswith("ceiling"))
    model, state = scalesplit.load(STORED / name), load_file(STORED / name / "probe.safetensors")
    model.child.decode = lambda output, core: 1.015 * core["state"]
    *_, last = model.rollout(state["state"], 30)
    assert last.std() / state["state"].std() == pytest.approx(1.015**30, rel=0.01)
