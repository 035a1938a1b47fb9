import dataclasses
import itertools
import math

import numpy as np
import pytest
import torch
import typer
from typer.testing import CliRunner

from scalesplit.cli.simulate import simulate as command
from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.flows import isotropic, mhd, urban
from scalesplit.flows.flow import Trajectory
from scalesplit.workflows.simulate import EXAMPLES, simulate


@pytest.fixture(autouse=True)
def short_spin_up(monkeypatch):
    monkeypatch.setattr(isotropic, "SPIN_UP_TIME", 0.3)
    monkeypatch.setattr(mhd, "SPIN_UP_FRAMES", 2)
    monkeypatch.setattr(mhd, "SETTLING", 24)
    monkeypatch.setattr(urban, "SPIN_UP_CROSSINGS", 0.1)


@pytest.mark.parametrize("kind", EXAMPLES)
def test_file_holds_the_solvers_frames(kind, tmp_path):
    out = tmp_path / "new" / "flow.h5"
    simulate(kind, out, size=17, frames=2, trajectories=2, seed=3, device="cpu")
    data = open_dataset(out)
    flow = EXAMPLES[kind].create(size=17, seed=3, device=torch.device("cpu"))
    assert (data.fields, data.static_channels) == (flow.fields, flow.static_channels)
    assert (data.trajectory_count, data.frame_count()) == (2, 2)
    assert data.grid.periodic == flow.grid.periodic
    np.testing.assert_allclose(data.grid.spacing, flow.grid.spacing, rtol=1e-5)
    np.testing.assert_allclose(data.times(), [0, flow.interval], rtol=1e-6)
    _, expected = itertools.islice(flow.trajectory(1).frames, 2)
    np.testing.assert_array_equal(data.frame(1, trajectory=1), expected)
    assert not np.allclose(data.frame(1, trajectory=0), expected, atol=1e-2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "laminar"}, "choose from isotropic, mhd, urban"),
        ({"size": 15}, "--size must be from 16"),
        ({"size": 10**6}, "--size must be from 16"),
        ({"frames": 0}, "--frames must be at least 1"),
        ({"trajectories": -1}, "--trajectories must be at least 1"),
        ({"seed": -1}, "--seed must be at least 0"),
        ({"frames": 10**12}, "at most 1,000,000"),
        ({"device": "abacus"}, "No device"),
        ({"out": "flow.csv"}, "names no format"),
    ],
)
def test_bad_options_are_refused_and_leave_nothing(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ScaleSplitError, match=message):
        simulate(**{"kind": "isotropic", "out": "flow.h5", "size": 16, **options})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("probe", "resource"), [("psutil.virtual_memory", "memory"), ("shutil.disk_usage", "disk")]
)
def test_a_job_too_large_for_the_machine_is_refused(probe, resource, tmp_path, monkeypatch):
    class Scarce:
        available = free = 1000

    monkeypatch.setattr(probe, lambda *_: Scarce)
    with pytest.raises(ScaleSplitError, match=f"GiB of {resource}"):
        simulate("mhd", tmp_path / "flow.h5", device="cpu")


def test_a_diverged_run_leaves_the_old_file(tmp_path, monkeypatch):
    def diverging(**options):
        frames = itertools.repeat(torch.full((4, 16, 16, 16), math.nan))
        flow = isotropic.create(**options)
        return dataclasses.replace(flow, trajectory=lambda _: Trajectory(frames))

    example = dataclasses.replace(EXAMPLES["isotropic"], create=diverging)
    monkeypatch.setitem(EXAMPLES, "isotropic", example)
    out = tmp_path / "flow.h5"
    out.write_text("earlier work")
    with pytest.raises(ScaleSplitError, match="diverged"):
        simulate("isotropic", out, size=16, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier work"]


def test_command_overwrites_only_when_asked(tmp_path):
    app = typer.Typer()
    app.command()(command)
    out = tmp_path / "flow.h5"
    out.write_text("earlier work")
    arguments = ["isotropic", "--out", str(out), "--size", "16", "--frames", "3"]
    assert "exists" in str(CliRunner().invoke(app, arguments).exception)
    assert out.read_text() == "earlier work"
    result = CliRunner().invoke(app, [*arguments, "--overwrite"])
    assert (result.exit_code, result.stdout.strip()) == (0, str(out))
    assert open_dataset(out).frame_count() == 3
