import pytest
import torch

from scalesplit.training import threads


@pytest.mark.parametrize("fastest", [4, 3, 2])
def test_the_fastest_number_of_threads_is_kept(fastest, monkeypatch):
    machine = {"threads": 4, "now": 0.0}
    monkeypatch.setattr(torch, "get_num_threads", lambda: machine["threads"])
    monkeypatch.setattr(torch, "set_num_threads", lambda count: machine.update(threads=count))
    monkeypatch.setattr(threads.time, "perf_counter", lambda: machine["now"])
    with threads.restored_threads():
        tuner = threads.ThreadTuner()
        for _ in range(40):
            tuner.tick()
            machine["now"] += 1 + abs(machine["threads"] - fastest)
        assert machine["threads"] == fastest
    assert machine["threads"] == 4
