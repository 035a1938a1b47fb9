"""The real givernylocal client, against a stand-in that answers as its source expects."""

import json
import logging
import shutil
import traceback
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
import requests

from scalesplit.data.downloads import jhtdb256, jhtdb_client
from scalesplit.data.opening import open_dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import blocks, extent

TOKEN = "edu.example.someone-1a2b3c"
PAPER_STEPS, REQUEST_CELLS = jhtdb256.STEPS, jhtdb256.REQUEST_CELLS
SIDE = 18
COMPONENTS = {"velocity": range(3), "pressure": range(3, 4)}


def archive_description():
    space = {"lower": "0", "upper": "2pi", "n": 4 * SIDE, "isPeriodic": True, "spacing": 1.0}
    time = {"lower": "0", "upper": "10", "n": 5024, "isPeriodic": False, "isDiscrete": False}
    time |= {"dt": 0.002, "timeIndexShift": {"getcutout": -1, "getdata": 0}}
    variables = [
        {"code": name, "name": name, "component_codes": [], "cardinality": len(components)}
        | {"isPersistent": True, "offsets": [{"code": name, "coordinate": [0, 0, 0]}]}
        | {"spatialOperatorMethods": [], "temporalMethods": []}
        for name, components in COMPONENTS.items()
    ]
    constants = {"missing_value_placeholder": -999.9, "bytes_per_datapoint": 4, "decimals": 7}
    constants |= {"max_local_cutout_size": 3072, "max_cutout_size": 16, "max_data_points": 1}
    constants |= {"maximum_processes": 1, "max_num_chunks": 1}
    constants |= {"pyJHTDB_testing_token": "for-testing", "turbulence_email_address": "them"}
    dataset = {"code": "isotropic1024coarse", "name": "", "physicalVariables": variables}
    dataset["storage"] = {"filepath": "", "chunks": [64, 64, 64]}
    dataset["simulation"] = {"tlims": time, "xlims": space, "ylims": space, "zlims": space}
    return (
        {"name": "", "description": "", "pickled_metadata_filepath": "", "variables": variables}
        | {"spatial_operators": [], "spatial_methods": [], "temporal_methods": []}
        | {"giverny_constants": constants, "datasets": [dataset]}
    )


def value(channel, x, y, z, step):
    """Differs along every axis; indices count from 1."""
    return x + 100 * y + 10_000 * z + channel / 4 + step * 3


@pytest.fixture
def server(monkeypatch, serve):
    state = SimpleNamespace(steps=[], sizes=[], fault=lambda query: None)

    def answer(request):
        if request.path.endswith("jhtdb_config.json"):
            return 200, {}, json.dumps(archive_description()).encode()
        query = dict(parse_qsl(urlsplit(request.path).query))
        state.steps.append(step := int(query["ts"]))
        state.sizes.append(np.prod([int(query[f"{a}e"]) - int(query[f"{a}s"]) + 1 for a in "xyz"]))
        if status := 401 if query["token"] != TOKEN else state.fault(query):
            return status, {}, json.dumps({"description": [f"No for {query['token']}"]}).encode()
        points = {
            f"{a}coor": list(range(int(query[f"{a}s"]), int(query[f"{a}e"]) + 1, stride))
            for a in "zyx"
            if (stride := int(query[f"stride{a}"]))
        }
        z, y, x, channel = np.ix_(*points.values(), COMPONENTS[query["function"]])
        array = {"dims": [*points, "values"], "data": value(channel, x, y, z, step).tolist()}
        reply = {
            "data_vars": {f"{query['function']}_{step:04d}": array},
            "coords": {name: {"data": data} for name, data in points.items()},
        }
        return 200, {}, json.dumps(reply).encode()

    # The client's addresses are fixed, so every request is sent to the stand-in instead.
    address, get = serve(answer), requests.get

    def get_locally(url, **options):
        return get(f"{address}{urlsplit(url).path}?{urlsplit(url).query}".rstrip("?"), **options)

    monkeypatch.setattr(requests, "get", get_locally)
    monkeypatch.setenv("JHTDB_TOKEN", f"{TOKEN}\r\n")
    monkeypatch.setattr(jhtdb_client, "RETRY_SECONDS", (0,))
    monkeypatch.setattr(jhtdb256, "SIDE", SIDE)
    monkeypatch.setattr(jhtdb256, "REQUEST_CELLS", SIDE**3 // 4)
    monkeypatch.setattr(jhtdb256, "STEPS", {k: steps[:2] for k, steps in PAPER_STEPS.items()})
    return state


def assert_complete(out):
    data = open_dataset(out)
    assert data.given_split == {"train": (0,), "validation": (1,), "test": (2,)}
    assert data.channels == ("velocity_x", "velocity_y", "velocity_z", "pressure")
    assert data.grid.periodic == (True, True, True)
    assert data.grid.spacing == pytest.approx([2 * np.pi / SIDE] * 3)
    indices = np.ix_(range(4), *[range(1, 4 * SIDE, 4)] * 3)
    for trajectory, (step, time) in enumerate([(1, 0.0), (4001, 8.0), (4501, 9.0)]):
        assert data.times(trajectory) == pytest.approx([time, time + 0.02])
        for frame in range(2):
            expected = value(*indices, step + 10 * frame)
            np.testing.assert_array_equal(data.frame(frame, trajectory), expected)


def test_the_split_is_the_papers():
    found = [(steps[0], steps[-1], len(steps)) for steps in PAPER_STEPS.values()]
    assert found == [(1, 3991, 400), (4001, 4491, 50), (4501, 4991, 50)]


def test_a_busy_server_is_asked_again(tmp_path, server):
    server.fault = lambda query: 503 if len(server.steps) % 5 == 0 else None
    jhtdb256.download(tmp_path)
    assert_complete(tmp_path)
    assert [entry.name for entry in tmp_path.iterdir()] == ["data"]


def test_requests_are_small_enough_for_the_client_and_shrink_after_a_failure(tmp_path, server):
    for box in blocks((256, 256, 256), REQUEST_CELLS):
        assert np.prod([4 * side - 3 for side in extent(box)]) <= 128**3
    server.fault = lambda query: 504 if server.sizes[-1] >= server.sizes[0] else None
    jhtdb256.download(tmp_path)
    assert_complete(tmp_path)


def test_a_partial_frame_is_fetched_again_and_whole_ones_are_not(tmp_path, server):
    server.fault = lambda query: 500 if query["ts"] == "4011" and query["xs"] != "1" else None
    with pytest.raises(ScaleSplitError, match="resume"):
        jhtdb256.download(tmp_path)
    with pytest.raises(ScaleSplitError, match="no data"):
        open_dataset(tmp_path)
    server.fault = lambda query: None
    server.steps.clear()
    jhtdb256.download(tmp_path)
    assert set(server.steps) == {4011, 4501, 4511}
    assert_complete(tmp_path)


def test_frames_of_a_deleted_file_are_fetched_again(tmp_path, server):
    server.fault = lambda query: 500 if query["ts"] == "11" else None
    with pytest.raises(ScaleSplitError):
        jhtdb256.download(tmp_path)
    next(tmp_path.rglob("*.hdf5")).unlink()
    server.fault = lambda query: None
    jhtdb256.download(tmp_path)
    assert_complete(tmp_path)


@pytest.mark.parametrize("failure", [403, 500, "no connection"])
def test_the_token_never_shows(tmp_path, server, monkeypatch, capfd, caplog, failure):
    caplog.set_level(logging.DEBUG)
    server.fault = lambda query: failure
    get = requests.get

    def drop(url, **options):
        if "token" in url:
            raise requests.ConnectionError(f"Max retries exceeded with url: {url}")
        return get(url, **options)

    if failure == "no connection":
        monkeypatch.setattr(requests, "get", drop)
    with pytest.raises(ScaleSplitError, match="hidden") as caught:
        jhtdb256.download(tmp_path)
    assert len(server.steps) == {403: 1, 500: 2, "no connection": 0}[failure]
    shown = [*traceback.format_exception(caught.value), *capfd.readouterr(), caplog.text]
    assert TOKEN not in "".join(shown)
    assert not any(TOKEN.encode() in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


def test_token_and_disk_space_are_checked_first(tmp_path, server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(ScaleSplitError, match="GB free"):
        jhtdb256.download(tmp_path)
    monkeypatch.delenv("JHTDB_TOKEN")
    with pytest.raises(ScaleSplitError, match="Set JHTDB_TOKEN"):
        jhtdb256.download(tmp_path)
    assert not server.steps
