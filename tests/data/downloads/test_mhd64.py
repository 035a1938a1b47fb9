"""The Well's real client and curl, against a stand-in for its file server."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from the_well.utils import download as client
from typer.testing import CliRunner

from scalesplit.cli.download import download as command
from scalesplit.data.downloads import mhd64
from scalesplit.data.downloads.destination import unfinished
from scalesplit.data.fields import Field
from scalesplit.data.opening import open_dataset
from scalesplit.data.writers.series import create_series
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Grid

FIELDS = (Field("density"), Field("magnetic_field", 1), Field("velocity", 1))


@pytest.fixture
def server(tmp_path, monkeypatch, serve):
    state = SimpleNamespace(files={}, requests=[], faults={})
    for number, (split, count) in enumerate({"train": 2, "valid": 1, "test": 1}.items()):
        path = tmp_path / f"{split}.h5"
        grid = Grid.uniform((8, 8, 8))
        with create_series(path, grid=grid, fields=FIELDS, times=[[0, 0.01]] * count) as series:
            for frame, trajectory in np.ndindex(2, count):
                series.write(np.full((7, 8, 8, 8), 10 * number + trajectory), frame, trajectory)
        state.files[split] = path.read_bytes()

    def answer(request):
        if request.path.endswith("stats.yaml"):
            return 200, {}, b"mean: {}"
        split, name = request.path.split("/")[-2:]
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        state.requests.append((split, name, start))
        body, fault = state.files[split][start:], state.faults.pop(split, None)
        if fault == "busy":
            return 503, {}, b"<html>Try later</html>"
        size = len(state.files[split])
        headers = {"Content-Length": len(body), "Content-Range": f"bytes {start}-{size - 1}/{size}"}
        return 206 if start else 200, headers, body[:20_000] if fault == "cut" else body

    # The client's own list of files, with every address moved to the stand-in.
    listed = client.yaml.safe_load(Path(client.WELL_REGISTRY).read_text())["MHD_64"]
    text = json.dumps({"MHD_64": listed})
    text = text.replace("https://sdsc-users.flatironinstitute.org", serve(answer))
    assert text.count("://") == text.count("http://127.0.0.1:")
    (tmp_path / "registry.yaml").write_text(text)
    monkeypatch.setattr(client, "WELL_REGISTRY", str(tmp_path / "registry.yaml"))
    monkeypatch.setattr(mhd64, "SIZE", sum(map(len, state.files.values())))
    return state


def test_the_command_fetches_only_the_papers_files(tmp_path, server):
    app = typer.Typer()
    app.command()(command)
    out = tmp_path / "mhd"
    assert CliRunner().invoke(app, ["mhd64", "--out", str(out)]).stdout == f"{out}\n"
    assert server.requests == [(split, "MHD_Ma_0.7_Ms_0.7.hdf5", 0) for split in server.files]
    assert [entry.name for entry in out.iterdir()] == ["data"]
    data = open_dataset(out)
    assert data.given_split == {"train": (0, 1), "validation": (2,), "test": (3,)}
    assert [data.frame(1, trajectory).mean() for trajectory in range(4)] == [0, 1, 10, 20]
    with pytest.raises(ScaleSplitError, match="exists"):
        mhd64.download(out)


@pytest.mark.parametrize(
    ("faults", "resumed_at"), [(["cut"], 20_000), (["busy"], 0), (["cut", "busy"], 20_000)]
)
def test_a_failed_download_is_not_data_and_resumes(tmp_path, server, faults, resumed_at):
    out = tmp_path / "mhd"
    for fault in faults:
        server.faults["valid"] = fault
        with pytest.raises(ScaleSplitError, match="resume"):
            mhd64.download(out)
    with pytest.raises(ScaleSplitError, match="no data"):
        open_dataset(out)
    server.requests.clear()
    mhd64.download(out)
    assert server.requests == [("valid", mhd64.FILE, resumed_at), ("test", mhd64.FILE, 0)]
    for split, content in server.files.items():
        assert (out / "data" / split / mhd64.FILE).read_bytes() == content


def test_disk_space_is_checked_first(tmp_path, server, monkeypatch):
    monkeypatch.setattr(mhd64, "SIZE", 10**18)
    with pytest.raises(ScaleSplitError, match="GB free"):
        mhd64.download(tmp_path / "mhd")
    assert not server.requests


def test_two_downloads_do_not_share_a_folder(tmp_path, server):
    with pytest.raises(ScaleSplitError, match="is running"), unfinished(tmp_path, "mhd64"):
        mhd64.download(tmp_path)
