import tracemalloc

import h5py
import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from scalesplit import memory
from scalesplit.cli.convert import convert as command
from scalesplit.data.fields import Field
from scalesplit.data.opening import from_arrays, open_dataset
from scalesplit.data.writers.series import create_series
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import whole
from scalesplit.grid.resampling import restrict
from scalesplit.workflows.convert import convert

EVEN = Grid.uniform((20, 12, 6), (0.5, 2.0, 3.0), (True, False, False), origin=(1.0, -2.0, 0.5))
STRETCHED = Grid((*EVEN.coordinates[:2], (0.1, 0.3, 0.8, 1.9, 4.0, 7.0)), EVEN.periodic)
FIELDS = (Field("velocity", 1), Field("pressure"), Field("stress", 2), Field("dye"))
formats = pytest.mark.parametrize("suffix", [".h5", ".nc", ".pvd"])


def save(path, lengths=(3,), grid=EVEN, fields=FIELDS, seed=0):
    rng = np.random.default_rng(seed)
    channels = sum(len(field.channels) for field in fields)
    times = [np.cumsum(rng.uniform(0.4, 0.5, length)) for length in lengths]
    statics = ("solid", "distance", "roughness")
    with create_series(path, grid=grid, fields=fields, times=times, static_channels=statics) as out:
        for trajectory, length in enumerate(lengths):
            static = rng.random((3, *grid.shape))
            static[0] = 0
            static[0, 3 + trajectory : 9, 2:5, :3] = 1
            out.write_static(static, trajectory)
            for frame in range(length):
                values = rng.normal(size=(channels, *grid.shape)) * (1 - static[0])
                out.write(values, frame, trajectory)
    return path


def assert_same(found, expected):
    assert (found.fields, found.static_channels) == (expected.fields, expected.static_channels)
    assert found.given_split == expected.given_split
    assert found.trajectory_count == expected.trajectory_count
    assert found.grid.periodic == expected.grid.periodic
    for ours, theirs in zip(found.grid.coordinates, expected.grid.coordinates, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
    box = whole(expected.shape)
    for run in range(expected.trajectory_count):
        np.testing.assert_array_equal(found.times(run), expected.times(run))
        np.testing.assert_array_equal(found.read_static(box, run), expected.read_static(box, run))
        for frame in range(expected.frame_count(run)):
            np.testing.assert_array_equal(found.frame(frame, run), expected.frame(frame, run))


@formats
@pytest.mark.parametrize("grid", [EVEN, STRETCHED], ids=["even", "stretched"])
def test_everything_survives_a_conversion(tmp_path, suffix, grid):
    data = open_dataset(save(tmp_path / "in.h5", grid=grid))
    assert (data.fields, data.grid) == (FIELDS, grid)
    out = convert(data, tmp_path / f"out{suffix}")
    assert out.is_file()
    assert_same(open_dataset(out), data)
    assert open_dataset(out).fine_shape is None


def test_odd_names_survive_in_hdf5(tmp_path):
    fields = tuple(map(Field, ["p/p0", "p_p0", "θ [K]", "dye 2"]))
    assert open_dataset(save(tmp_path / "in.h5", fields=fields)).fields == fields


@formats
def test_a_split_and_unequal_lengths_are_kept_in_a_folder(tmp_path, suffix):
    files = {"train/a/f.h5": (3, 3), "train/b/f.h5": (2,), "valid/f.h5": (2,), "test/f.h5": (4,)}
    for seed, (name, lengths) in enumerate(files.items()):
        save(tmp_path / "in" / name, lengths, seed=seed)
    data = open_dataset(tmp_path / "in")
    assert data.given_split == {"train": (0, 1, 2), "validation": (3,), "test": (4,)}
    out = convert(data, tmp_path / f"out{suffix}")
    assert_same(open_dataset(out), data)

    with pytest.raises(ScaleSplitError, match="--overwrite"):
        convert(data, out)
    unsplit = open_dataset(tmp_path / "in/train")
    assert_same(open_dataset(convert(unsplit, out, overwrite=True)), unsplit)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(ScaleSplitError, match="other data"):
        convert(data, out, overwrite=True)


def test_coarse_fields_keep_long_waves_and_drop_short_ones(tmp_path):
    grid = Grid.uniform((32, 16, 16), (2 * np.pi / 32, 2 * np.pi / 16, 1.0))

    def long_wave(grid):
        x, y, _ = np.meshgrid(*grid.coordinates, indexing="ij")
        return np.sin(2 * x) * np.cos(y), np.sin(11 * x)

    frames = np.stack([sum(long_wave(grid))[None]] * 2)
    data = from_arrays(frames, fields=[Field("dye")], grid=grid)
    coarse = open_dataset(convert(data, tmp_path / "coarse.h5", coarse=16))
    assert (coarse.shape, coarse.fine_shape) == ((16, 8, 8), (32, 16, 16))
    coarser = open_dataset(convert(coarse, tmp_path / "coarser.h5", coarse=8))
    assert (coarser.shape, coarser.fine_shape) == ((8, 8, 8), (32, 16, 16))
    for found in coarse, coarser:
        np.testing.assert_allclose(found.frame(1)[0], long_wave(found.grid)[0], atol=1e-5)


def test_coarse_statics_read_back_as_restricted(tmp_path):
    data = open_dataset(save(tmp_path / "in.h5"))
    coarse = open_dataset(convert(data, tmp_path / "coarse.h5", coarse=10))
    assert coarse.static_channels == data.static_channels
    static = coarse.read_static(whole(coarse.shape))
    np.testing.assert_array_equal(
        static, np.float32(restrict(data.read_static, EVEN, coarse.shape, 10**6))
    )
    assert static[0].mean() == pytest.approx(6 * 3 * 3 / (20 * 12 * 6))
    expected = np.float32(restrict(lambda box: data.read(1, box), EVEN, coarse.shape, 10**6))
    np.testing.assert_array_equal(coarse.frame(1), expected)


@pytest.mark.parametrize(
    ("name", "coarse"), [("a.h5", None), ("a.nc", None), ("a.pvd", None), ("a.h5", 8)]
)
def test_a_frame_is_never_whole_in_memory(tmp_path, monkeypatch, name, coarse):
    grid = Grid.uniform((128, 128, 96))
    frame_bytes = 4 * 128 * 128 * 96
    ramp = np.broadcast_to(np.arange(96, dtype=np.float32), (1, 1, *grid.shape))
    data = from_arrays(ramp, fields=[Field("dye")], grid=grid)
    # Imports are not to be counted.
    convert(open_dataset(save(tmp_path / "in.h5")), tmp_path / f"first_{name}", coarse=coarse)
    monkeypatch.setattr(memory, "resident_bytes", lambda: 0)
    tracemalloc.start()
    convert(data, tmp_path / name, coarse=coarse, memory=frame_bytes // 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frame_bytes // 2
    assert open_dataset(tmp_path / name).frame(0).mean() == pytest.approx(47.5)


def test_the_input_is_never_overwritten(tmp_path):
    source = save(tmp_path / "runs/in.h5")
    before = source.read_bytes()
    (tmp_path / "link").symlink_to(source.parent)
    (tmp_path / "data.toml").write_text('path = "runs/in.h5"')
    for data in source, source.parent, tmp_path / "runs/*.h5", tmp_path / "data.toml":
        for out in source, tmp_path / "link/in.h5", source.parent, tmp_path:
            with pytest.raises(ScaleSplitError, match="would replace the input"):
                convert(open_dataset(data), out, coarse=8, overwrite=True)
    with pytest.raises(ScaleSplitError, match="lies in the input folder"):
        convert(open_dataset(source.parent), source.with_name("copy.h5"))
    assert source.read_bytes() == before


def test_the_frames_of_a_paraview_input_are_never_overwritten(tmp_path):
    index = save(tmp_path / "flow.pvd")
    renamed = index.rename(tmp_path / "renamed.pvd")
    for data in renamed, tmp_path / "flow_frames":
        with pytest.raises(ScaleSplitError, match="would replace the input"):
            convert(open_dataset(data), index, overwrite=True)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.h5", {"coarse": 20}, "give 2 to 19"),
        ("out.h5", {"coarse": 0}, "give 2 to 19"),
        ("out.nc", {"coarse": 8}, r"\.h5 files only"),
        ("out.npy", {}, "names no format"),
        ("out.h5", {"memory": "1MiB"}, "--memory"),
    ],
)
def test_bad_requests_leave_nothing(tmp_path, name, options, message):
    source = save(tmp_path / "in.h5")
    with pytest.raises(ScaleSplitError, match=message):
        convert(open_dataset(source), tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == [source]


def test_the_command_passes_reading_options_on(tmp_path):
    app = typer.Typer()
    app.command()(command)
    out = tmp_path / "out.h5"
    arguments = [str(save(tmp_path / "in.h5")), "--out", str(out), "--coarse", "10"]
    result = CliRunner().invoke(app, [*arguments, "--periodic", "xy"])
    assert result.stdout == f"{out}\n"
    assert open_dataset(out).grid.periodic == (True, True, False)
    assert open_dataset(out).fine_shape == EVEN.shape


@formats
def test_digits_parameters_forcing_and_the_mark_are_kept(tmp_path, suffix):
    frames = np.random.default_rng(0).uniform(-0.1, 0.1, (2, 3, 4, *EVEN.shape))
    frames[:, :, 0] += 101325
    grid = Grid.uniform(EVEN.shape, (0.5, 0.5, 1), origin=(500000.25, 5700000.25, 0))
    times, mark = 1.7e9 + np.arange(3) / 8, {"run": 'a <"Strömung">', "steps": [1, 2]}
    with create_series(
        tmp_path / "in.h5",
        grid=grid,
        fields=[Field("pressure"), Field("force", 1)],
        forcing=["force"],
        times=[times] * 2,
        parameters={"Ra": [1e6, 2e6], "Pr": 0.7},
        dtype=np.float64,
        prediction=mark,
    ) as series:
        for trajectory, frame in np.ndindex(2, 3):
            series.write(frames[trajectory, frame], frame, trajectory)
    out = convert(open_dataset(tmp_path / "in.h5"), tmp_path / f"out{suffix}")
    copy = open_dataset(out if out.is_file() else out / f"part_001/flow{suffix}")
    assert (copy.prediction, copy.grid, copy.times(-1).tolist()) == (mark, grid, times.tolist())
    assert copy.parameters(-1) == {"Ra": 2e6, "Pr": 0.7}
    np.testing.assert_array_equal(copy.frame(2, -1), frames[1, 2, :1])
    np.testing.assert_array_equal(copy.read_forcing(2, whole(grid.shape), -1), frames[1, 2, 1:])


@formats
def test_cases_become_a_folder_that_lists_them(tmp_path, suffix):
    save(tmp_path / "a.h5", lengths=(3, 3))
    save(tmp_path / "b.h5", grid=Grid.uniform((24, 12, 6), EVEN.spacing, EVEN.periodic), seed=1)
    (tmp_path / "study.toml").write_text(
        '[[case]]\npath = "a.h5"\nparameters = { Ra = 1 }\nlag = 2\n'
        '[[case]]\npath = "b.h5"\nparameters = { Ra = 2 }\nsplit = "test"\nname = \'"ä"\\\'\n'
    )
    data = open_dataset(tmp_path / "study.toml")
    convert(data, tmp_path / f"out{suffix}")
    copy = open_dataset(convert(data, tmp_path / f"out{suffix}", overwrite=True))
    assert (copy.given_split, copy.case_name(1)) == ({"test": (2,)}, '"ä"\\')
    for index in range(3):
        assert copy.parameters(index) == data.parameters(index)
        assert copy.pairs(index) == data.pairs(index)
        np.testing.assert_array_equal(copy.frame(1, index), data.frame(1, index))
    with pytest.raises(ScaleSplitError, match="would replace the input"):
        convert(data, tmp_path / "b.h5", overwrite=True)


def test_another_programs_files_with_our_names_are_never_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    data = open_dataset(save(tmp_path / "in.h5"))
    (tmp_path / "mine").mkdir()
    h5py.File(tmp_path / "mine/part_1.h5", "w").close()
    (tmp_path / "notes").write_text("mine")
    for out, message in ("~/mine", "other data"), ("~/notes", "not written by scalesplit"):
        with pytest.raises(ScaleSplitError, match=message):
            convert(data, out, overwrite=True)
    with pytest.raises(ScaleSplitError, match="was not written"):
        convert(data, "~/notes/flow.h5")
