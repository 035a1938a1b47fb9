import numpy as np
import onnxruntime
import pytest
import toy_town
from toy_flows import dataset, drifting, quick_train

from scalesplit import ScaleSplitError
from scalesplit.execution import export
from scalesplit.grid.regions import whole


def run(path, **inputs):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(["next_state"], inputs)[0], session.get_modelmeta().custom_metadata_map


def test_the_papers_model_runs_in_onnx_runtime(tmp_path):
    data = dataset(drifting((10, 8, 8)), periodic=(True, True, False))
    model = quick_train(data, tmp_path / "run", "paper", {"precision": "float32"})
    export.export(model, tmp_path / "step.onnx")
    actual, metadata = run(tmp_path / "step.onnx", state=data.frame(2))
    np.testing.assert_allclose(actual, model.predict(data.frame(2)), atol=1e-4)
    assert metadata["channels"] == "pressure,velocity_x,velocity_y,velocity_z"
    assert b"scalesplit/surrogate" not in (tmp_path / "step.onnx").read_bytes()
    with pytest.raises(ScaleSplitError, match="exists"):
        export.export(model, tmp_path / "step.onnx")


def test_buildings_are_an_input_when_they_varied(tmp_path, monkeypatch):
    data = toy_town.town((270, 270, 270), [toy_town.block(levels=n) for n in (2, 3, 4)])
    settings = {"precision": "float32", "child.network.sweep": 2}
    model = quick_train(data, tmp_path / "run", "default", settings)
    export.export(model, tmp_path / "step.onnx")
    state, static = data.frame(1, 2), data.read_static(whole(data.shape), 2)
    actual, _ = run(tmp_path / "step.onnx", state=state, static=static)
    np.testing.assert_allclose(
        actual, model.predict(state, static=static, extrapolate=True), atol=1e-4
    )

    monkeypatch.setattr(export, "MOST_CELLS", 100)
    with pytest.raises(ScaleSplitError, match="at most 100 cells"):
        export.export(model, tmp_path / "large.onnx")


def test_a_file_that_disagrees_is_not_kept(tmp_path, monkeypatch):
    model = quick_train(dataset(), tmp_path / "run", "default")
    original = onnxruntime.InferenceSession.run
    monkeypatch.setattr(
        onnxruntime.InferenceSession, "run", lambda *given: [1.01 * original(*given)[0]]
    )
    with pytest.raises(ScaleSplitError, match="nothing written"):
        export.export(model, tmp_path / "step.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
