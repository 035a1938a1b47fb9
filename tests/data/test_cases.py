"""Data of several cases: their parameters, their forcing, and which of them are held out."""

import inspect
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_flows import FIELDS, dataset, drifting

from scalesplit import Dataset, Field, Grid, ScaleSplitError, open_dataset
from scalesplit.data.cases import Cases
from scalesplit.data.checks import inspection, require_trainable
from scalesplit.data.splits import split_pairs
from scalesplit.data.writers.series import create_series
from scalesplit.grid.regions import whole

FORCED = (*FIELDS, Field("force", 1))


def store(path, shape=(8, 6, 6), seed=0, fields=FIELDS, grid=None, **details):
    frames = drifting(shape, range(8), sum(len(field.channels) for field in fields), seed)
    grid = grid or Grid.uniform(shape)
    with create_series(path, grid=grid, fields=fields, times=[range(8)], **details) as series:
        for index, frame in enumerate(frames):
            series.write(frame, index)
    return frames


def family(folder, *tables, top=""):
    (folder / "study.toml").write_text(top + "".join(f"\n[[case]]\n{table}" for table in tables))
    return open_dataset(folder / "study.toml")


def viscous(folder, values, extra=None):
    tables = []
    for number, value in enumerate(values):
        store(folder / f"{number}.h5", seed=number)
        line = (extra or {}).get(number, "")
        tables.append(f'path = "{number}.h5"\nparameters = {{ viscosity = {value} }}\n{line}')
    return family(folder, *tables)


def trajectories(part):
    return sorted({pair.trajectory for pair in part})


def test_trajectories_are_numbered_through_cases_of_different_extents(tmp_path):
    store(tmp_path / "short.h5", parameters={"Pr": 0.7})
    long = store(tmp_path / "long.nc", (16, 6, 6), seed=1, fields=FIELDS[::-1])
    data = family(
        tmp_path,
        'path = "short.h5"\nparameters = { viscosity = 0.01 }',
        'path = "long.nc"\nname = "long"\nframes = "2:"\nparameters = { Pr = 1, viscosity = 0.02 }',
        top="lag = 2\nparameters = { gravity = 9.81, viscosity = 1 }",
    )
    for opened in data, open_dataset(**data.origin), pickle.loads(pickle.dumps(data)):
        assert opened.parameters(0) == {"Pr": 0.7, "gravity": 9.81, "viscosity": 0.01}
        assert opened.parameters(1) == {"Pr": 1, "gravity": 9.81, "viscosity": 0.02}
        assert (opened.shape, opened.grid_of(1).shape) == ((8, 6, 6), (16, 6, 6))
        assert [opened.case_name(opened.case_of(index)) for index in (0, 1)] == ["short.h5", "long"]
        assert opened.pairs(1)[0] == (1, 0, 2, 2.0)
        np.testing.assert_array_equal(opened.frame(1, 1), long[3, [3, 0, 1, 2]])
    report = inspection.inspect(data, 2**20)
    assert (report["frames"], report["pairs"], report["problems"]) == ([8, 6], 10, [])
    assert "16 × 6 × 6, gravity = 9.81" in inspection.as_text(report)


def test_a_table_with_several_parameter_values_holds_several_cases(tmp_path):
    for number, name in enumerate(["runs/a.h5", "runs/b.h5", "c.h5"]):
        store(tmp_path / name, seed=number, parameters={"Ra": [1, 2, 3][number]})
    data = family(tmp_path, 'path = "runs"', 'path = "c.h5"')
    names = [data.case_name(data.case_of(index)) for index in range(3)]
    assert names == ["runs (Ra=1)", "runs (Ra=2)", "c.h5"]
    assert trajectories(split_pairs(data).test) == [1]


def test_every_method_that_takes_a_trajectory_goes_to_its_case():
    for name, method in inspect.getmembers(Dataset, inspect.isfunction):
        if name[0] != "_" and "trajectory" in inspect.signature(method).parameters:
            assert name in vars(Cases) or name in ("case_of", "grid_of")


@pytest.mark.parametrize(
    ("details", "message"),
    [
        ({"fields": FIELDS[1:]}, "same channels"),
        ({"grid": Grid.uniform((8, 6, 6), (1, 2, 1))}, "cells along y.*cells of 2"),
        ({"grid": Grid.uniform((8, 6, 6), periodic=(True, True, False))}, "periodic axes"),
        ({"grid": Grid((range(8), range(6), (0, 0.5, 2, 3, 4.5, 5)), (1, 1, 1))}, "along z"),
        ({"parameters": {"Ra": 1}}, "same parameters"),
    ],
)
def test_cases_that_one_model_cannot_serve_are_refused_by_name(tmp_path, details, message):
    store(tmp_path / "a.h5")
    store(tmp_path / "b.h5", **details)
    with pytest.raises(ScaleSplitError, match=f"{message}") as refusal:
        family(tmp_path, 'path = "a.h5"', 'path = "b.h5"')
    assert "'b.h5'" in str(refusal.value)


def test_frame_numbers_are_not_mixed_with_times(tmp_path):
    np.save(tmp_path / "b.npy", store(tmp_path / "a.h5"))
    loose = 'path = "b.npy"\naxes = "tcxyz"\nchannels = "pressure,u,v,w"\n'
    loose += 'periodic = "xyz"\nspacing = 1'
    with pytest.raises(ScaleSplitError, match="has frame numbers"):
        family(tmp_path, 'path = "a.h5"', loose)
    assert family(tmp_path, 'path = "a.h5"', f"{loose}\nstep = 1").has_units


def test_a_path_that_was_copied_and_not_changed_stops_training(tmp_path):
    store(tmp_path / "a.h5")
    data = family(tmp_path, *(f'path = "a.h5"\nparameters = {{ Ra = {n} }}' for n in (1, 2)))
    with pytest.raises(ScaleSplitError, match=r"begins with the frames of 'a\.h5'"):
        require_trainable(data, 2**20)


def test_files_with_different_scalars_are_cases(tmp_path):
    for number, value in enumerate([0.04, 0.01, 0.04]):
        store(tmp_path / f"{number}.h5", parameters={"viscosity": value, "Pr": 1, "by": "me"})
    data = open_dataset(tmp_path, parameters="Pr=7")
    assert [data.case_of(index) for index in range(3)] == [0, 1, 0]
    assert (data.case_name(1), data.parameters(1)) == (
        "viscosity=0.01",
        {"viscosity": 0.01, "Pr": 7},
    )


@pytest.mark.parametrize("text", ["Ra", "Ra=1,5", "Ra=nan", "=1", "Ra=1;Ra=2", {"Ra": [1, 2]}])
def test_an_unclear_parameter_is_refused(text):
    with pytest.raises(ScaleSplitError, match=r"Ra|parameters"):
        dataset(parameters=text)


def test_the_middle_case_tests_and_no_other_is_lost(tmp_path):
    split = split_pairs(viscous(tmp_path, [0.02, 0.08, 0.01]))
    assert [trajectories(part) for part in split] == [[1, 2], [1, 2], [0]]
    assert {pair.start for pair in split.validation} == {6}


def test_the_split_of_format_1_ignores_the_cases():
    data = dataset(np.zeros((3, 8, 4, 2, 2, 2)), parameters={"viscosity": [1, 2, 3]})
    assert [trajectories(part) for part in split_pairs(data, by_case=False)] == [[0], [1], [2]]


def test_two_cases_are_each_split_like_one(tmp_path):
    split = split_pairs(viscous(tmp_path, [0.02, 0.08]))
    alone = split_pairs(open_dataset(tmp_path / "1.h5"))
    for part, own in zip(split, alone, strict=True):
        assert part == own + [pair._replace(trajectory=1) for pair in own]


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ({0: "test"}, [[1, 2, 3], [1, 2, 3], [0]]),
        ({0: "test", 3: "validation"}, [[1, 2], [3], [0]]),
        ({2: "train"}, [[0, 2, 3], [0, 2, 3], [1]]),
    ],
)
def test_a_case_may_name_its_part(tmp_path, said, expected):
    data = viscous(tmp_path, [1, 2, 3, 4], {n: f'split = "{role}"' for n, role in said.items()})
    assert [trajectories(part) for part in split_pairs(data)] == expected


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=30))
def test_held_out_cases_lie_inside_the_trained_range(points):
    values = np.array(points)
    frames = np.zeros((len(points), 8, 4, 2, 2, 2), np.float32)
    data = dataset(frames, parameters={"a": values[:, 0], "b": values[:, 1]})
    split = split_pairs(data)
    trained, tested = values[trajectories(split.train)], values[trajectories(split.test)]
    assert (trained.min(0) <= tested).all() and (tested <= trained.max(0)).all()
    used = [{(pair[0], frame) for pair in part for frame in pair[1:3]} for part in split]
    assert sum(map(len, used)) == len(set.union(*used)) == 8 * len(points)


def test_forcing_leaves_the_fields_and_is_checked():
    frames = drifting(channels=7)
    data = dataset(frames, fields=FORCED, forcing="Force")
    assert (data.fields, data.forcing_fields) == (FIELDS, FORCED[2:])
    np.testing.assert_array_equal(data.frame(2), frames[2, :4])
    np.testing.assert_array_equal(data.read_forcing(2, whole(data.shape)), frames[2, 4:])
    assert dataset().read_forcing(0, whole(data.shape)).shape == (0, *data.shape)
    frames[3, 5, 0, 0, 0] = np.nan
    with pytest.raises(ScaleSplitError, match=r"Frame 3 .* forcing force_y"):
        require_trainable(data, 2**20)
    with pytest.raises(ScaleSplitError, match="none is left to predict"):
        dataset(forcing="pressure,velocity")
