import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
import typer
import xarray
from data.reading.flow_files import (
    FRAMES,
    SHAPE,
    building,
    centred_netcdf,
    flow,
    write_netcdf,
    write_well,
)
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

from scalesplit.cli.inspect import inspect
from scalesplit.data.checks import examination, examine, require_trainable
from scalesplit.data.fields import Field
from scalesplit.data.opening import from_arrays, open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Grid

FIELDS = (Field("velocity", 1), Field("pressure"))


def dataset(frames, fields=FIELDS, **options):
    return from_arrays(frames, fields=fields, grid=Grid.uniform(frames.shape[-3:]), **options)


def changed(index, values):
    frames = FRAMES.copy()
    frames[index] = values
    return frames


@pytest.mark.parametrize(
    ("frames", "kind", "text"),
    [
        (changed(2, FRAMES[1]), "duplicate", "Frame 2 is a duplicate of frame 1"),
        (changed(3, FRAMES[1]), "duplicate", "Frame 3 is a duplicate of frame 1"),
        (np.stack([FRAMES, FRAMES]), "duplicate", "Trajectory 1 begins with"),
        (changed(np.s_[2:], 0), "zero", "Frame 2 is all zeros.*frame 3"),
        (changed(1, 5), "constant", "Frame 1 is constant"),
        (changed((1, 3, 19, 0, 4), np.nan), "non_finite", "Frame 1 has NaN.* pressure"),
        (changed((0, 1, 2, 3, 4), -np.inf), "non_finite", "Frame 0 has NaN.* velocity_y"),
        (changed(np.s_[0, :, :5], 0), "zero_piece", "Frame 0 is zero in 25.0% of velocity"),
        (changed(np.s_[2, 3], 0), "zero_piece", "Frame 2 is zero in 100.0% of pressure"),
        (FRAMES.transpose(0, 1, 4, 3, 2), "swapped_axes", "--axes zyx"),
        (np.stack([flow(seed=seed) for seed in range(4)]), "long_step", "too long to learn"),
    ],
)
def test_each_fault_is_named_and_only_it(frames, kind, text):
    findings = examine(dataset(frames), 700).findings
    assert [finding.kind for finding in findings if finding.is_problem] == [kind]
    with pytest.raises(ScaleSplitError, match=text):
        require_trainable(dataset(frames), 10**6)
    require_trainable(dataset(frames, skip_checks=True), 10**6)


def compressible():
    frames = FRAMES.copy()
    frames[:, 0] += 2 * FRAMES[:, 3]
    return frames


def spreading_tracer():
    return changed(np.s_[:, 3], np.maximum(FRAMES[:, 3] + np.arange(4)[:, None, None, None], 0))


@pytest.mark.parametrize(
    "data",
    [
        dataset(changed(np.s_[:, 3], 7)),
        dataset(changed(np.s_[:, 2:], 0)),
        dataset(changed(np.s_[0, 3], 0)),
        dataset(FRAMES[:, 3:], [Field("theta")]),
        dataset(FRAMES + 1e5),
        dataset(FRAMES * np.float32(1e-30)),
        dataset(compressible()),
        dataset(spreading_tracer()),
        dataset(np.where(building(), np.nan, FRAMES), solid=building()),
        dataset(np.stack([np.roll(FRAMES[0], shift, 1) for shift in range(23)])),
    ],
)
def test_unusual_data_are_not_faulty(data):
    assert examine(data, 700).findings == []


def test_the_result_does_not_depend_on_the_blocks():
    small, large = (examine(dataset(FRAMES), cells) for cells in (100, 10**6))
    assert_array_equal(small.minimum, FRAMES.min(axis=(0, 2, 3, 4)))
    assert small.correlation == pytest.approx(large.correlation)


@pytest.mark.parametrize("axes", [(0, 1, 3, 4, 2), (0, 1, 3, 2, 4), (0, 1, 4, 3, 2)])
def test_the_suggested_axes_repair_the_data(tmp_path, axes):
    wrong = FRAMES.transpose(axes)
    variables = {
        name: ("time z y x", wrong[:, i].transpose(0, 3, 2, 1)) for i, name in enumerate("uvw")
    }
    path = write_netcdf(tmp_path / "a.nc", variables)
    (finding,) = examine(open_dataset(path), 10**6).findings
    order = finding.message.removesuffix(".").split()[-1]
    assert_array_equal(open_dataset(path, axes=order).frame(1), FRAMES[1, :3])


@pytest.mark.parametrize("packed", [False, True])
def test_large_compressed_chunks_get_a_warning(tmp_path, monkeypatch, packed):
    monkeypatch.setattr(examination, "SLOW_CHUNK", 1000)
    encoding = {"p": {"zlib": packed, "chunksizes": (1, *SHAPE)}}
    source = xarray.Dataset({"p": (("time", *"xyz"), FRAMES[:, 3])})
    source.to_netcdf(tmp_path / "a.nc", encoding=encoding)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("p", data=FRAMES[:, 3], chunks=(1, *SHAPE), compression=packed or None)
    for name in "a.nc", "a.h5":
        findings = examine(open_dataset(tmp_path / name), 10**6).findings
        assert [(f.kind, f.is_problem) for f in findings] == [("slow_layout", False)] * packed


def test_inspect_prints_json_or_text(tmp_path):
    times = np.array([0.0, 1.0, 2.25, 5.0])
    path = write_netcdf(tmp_path / "a.nc", centred_netcdf(changed((3, 3), np.nan), times))
    app = typer.Typer()
    app.command()(inspect)
    report = json.loads(CliRunner().invoke(app, [str(path), "--json", "--periodic", "x"]).stdout)
    assert (report["shape"], report["periodic"]) == (list(SHAPE), [True, False, False])
    assert (report["frames"], report["pairs"], report["step_range"]) == ([4], 2, [1, 1.25])
    assert [entry["kind"] for entry in report["problems"] + report["warnings"]] == [
        "non_finite",
        "gap",
    ]
    assert "Problem: Frame 3 (a.nc) has NaN" in CliRunner().invoke(app, [str(path)]).stdout


def test_inspecting_does_not_import_torch(tmp_path):
    path = write_well(tmp_path / "a.h5", FRAMES[None])
    code = (
        "import sys; from scalesplit.cli.inspect import inspect; inspect(sys.argv[1]);"
        "sys.exit('torch' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "No problems found.")
