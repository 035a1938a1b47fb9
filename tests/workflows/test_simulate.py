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
        ({"parameters": {"Re": 1}}, "choose from viscosity, random_force"),
        ({"parameters": {"viscosity": [0.1, 1e-4]}}, "viscosity must be from 0.008"),
        ({"parameters": {"viscosity": []}}, "one or more different numbers"),
        ({"extent": (1.5, 1, 1)}, "three whole numbers"),
        ({"kind": "urban", "store_force": True}, "is for the isotropic or mhd flow"),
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


def test_a_family_holds_each_case_as_it_would_be_alone(tmp_path):
    app = typer.Typer()
    app.command()(command)
    words = "isotropic --size 16 --frames 2 --trajectories 2 --parameter viscosity=0.03,0.3"
    result = CliRunner().invoke(app, [*words.split(), "--out", str(tmp_path / "family.h5")])
    family = open_dataset(result.stdout.strip())
    assert [family.parameters(index)["viscosity"] for index in range(4)] == [0.03, 0.03, 0.3, 0.3]
    assert [family.case_of(index) for index in range(4)] == [0, 0, 1, 1]
    out = simulate("isotropic", tmp_path / "a.h5", size=16, frames=2, parameters={"viscosity": 0.3})
    np.testing.assert_array_equal(open_dataset(out).frame(1), family.frame(1, 2))
    assert abs(np.corrcoef(family.frame(0, 0).ravel(), family.frame(0, 2).ravel())[0, 1]) < 0.4


def test_the_mean_field_follows_the_alfvenic_mach_number(tmp_path):
    options = {"size": 16, "frames": 1, "trajectories": 1, "parameters": {"alfvenic_mach": 1.4}}
    data = open_dataset(simulate("mhd", tmp_path / "a.h5", **options))
    assert data.frame(0)[1].mean() == pytest.approx(0.5, rel=1e-5)


@pytest.mark.parametrize("kind", ["isotropic", "mhd"])
def test_the_stored_force_is_the_one_that_drives_the_next_step(kind, tmp_path):
    options = {"size": 16, "frames": 2, "trajectories": 1, "extent": (1, 2, 1), "store_force": True}
    data = open_dataset(simulate(kind, tmp_path / "a.h5", **options))
    assert (data.shape, data.forcing_channels[0]) == ((16, 32, 16), "force_x")
    flow = EXAMPLES[kind].create(size=16, seed=0, device=torch.device("cpu"), extent=(1, 2, 1))
    solver = flow.restart(1)
    solver.load(torch.from_numpy(data.frame(0)))
    for _ in range(steps := solver.safe_steps(flow.interval)):
        solver.step(flow.interval / steps)
    unforced = solver.frame().numpy()
    push = (data.frame(1) - unforced)[-3:] / flow.interval
    now, later = (data.read_forcing(index, np.s_[:, :, :]) for index in (0, 1))
    # Within so long a step the flow already carries part of the push away.
    assert 0.6 < np.sum(push * now) / np.sum(now**2) < 1.1
    assert np.sum((push - now) ** 2) < np.sum((push - later) ** 2)
