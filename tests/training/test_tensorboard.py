import sys

import pytest

from scalesplit import ScaleSplitError
from scalesplit.training.records import Record
from scalesplit.training.tensorboard import tensorboard_log


def test_tensorboard_reads_the_records_of_a_resumed_run(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    for step, loss in (0, None), (8, 0.75):
        errors = {"loss": loss, "validation": 1 / (8 + step), "persistence": 0.5}
        with tensorboard_log(tmp_path) as log:
            log(Record(stage="fine_tuning", step=step, seconds=step, **errors))
    stored = events.EventAccumulator(str(tmp_path)).Reload()
    for name, expected in {"validation": {0: 1 / 8, 8: 1 / 16}, "loss": {8: 0.75}}.items():
        assert {one.step: one.value for one in stored.Scalars(f"fine_tuning/{name}")} == expected


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    with pytest.raises(ScaleSplitError, match=r"\[tensorboard\]"):
        tensorboard_log(tmp_path).__enter__()
