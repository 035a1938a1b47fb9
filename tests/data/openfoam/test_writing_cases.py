import shutil

import numpy as np
import pytest
from foam_cases import (
    control,
    decompose,
    frames_of,
    internal_field,
    keep_only_processors,
    run,
    snapshot,
)
from numpy.testing import assert_allclose, assert_array_equal

from scalesplit import ScaleSplitError, open_dataset
from scalesplit.data.writers.inputs import protect_input
from scalesplit.data.writers.series import create_series
from scalesplit.grid.regions import blocks, whole


def write_prediction(out, data, frames, start=-1, solids=None, **options):
    """`frames` are written a box at a time as those that follow frame `start`."""
    protect_input(data, out)
    with create_series(
        out,
        grid=data.grid,
        fields=data.fields,
        times=[data.times()[start] + 0.25 * np.arange(len(frames) + 1)],
        static_channels=data.static_channels,
        prediction={"model": "a test"},
        source=data,
        **options,
    ) as series:
        series.write_static(data.read_static(whole(data.shape)) if solids is None else solids)
        for number, frame in enumerate([data.frame(start), *frames]):
            for region in blocks(data.shape, 200):
                series.write(frame[:, *region], number, region=region)


def continued(case, *command):
    """The velocity after the solver has run from the time 1.25 to 1.5."""
    control(case, endTime=1.5)
    log = run(case, *command)
    assert "Time = 1.375" in log
    assert "Time = 1.25" not in log
    return open_dataset(case, fields="velocity").frame(-1)


@pytest.fixture(scope="module")
def restart(solved, scratch):
    """A frame unlike the last, and where the solver takes it from files that it wrote itself."""
    case = shutil.copytree(solved, scratch / "restart")
    (case / "1.25").mkdir()
    for name in "U", "p", "nut":
        shutil.copy(case / "0.25" / name, case / "1.25")
    control(case, startFrom="latestTime")
    return open_dataset(solved).frame(0), continued(case, "pisoFoam")


@pytest.mark.parametrize("form", ["ascii", "binary", "velocity alone", "uncollated", "collated"])
def test_the_solver_restarts_from_a_prediction(case, restart, form):
    command, out = ["pisoFoam"], case.with_name("forecast.foam")
    if form in ("binary", "collated"):
        control(case, writeFormat="binary")
        run(case, "foamFormatConvert")
    if form.endswith("collated"):
        if not shutil.which("mpirun"):
            pytest.skip("needs MPI")
        decompose(case, (1, 2, 1), "-time", "0:", "-fileHandler", form)
        keep_only_processors(case)
        command = ["mpirun", "-np", "2", *command, "-parallel", "-fileHandler", form]
    data = open_dataset(case, fields="velocity" if form == "velocity alone" else None)
    frame, before = restart[0][: len(data.channels)], snapshot(case)
    write_prediction(out, data, [frame])
    assert snapshot(case) == before
    written = open_dataset(out, fields=[field.name for field in data.fields])
    assert written.prediction == {"model": "a test"}
    assert written.times().tolist() == [1, 1.25]
    assert_array_equal(written.frame(1), frame)
    # The pressure of the earlier time is only a first guess, but it does enter the first step.
    assert_allclose(continued(out, *command), restart[1], atol=0.05 if len(frame) == 3 else 1e-4)
    assert open_dataset(out).times().tolist() == [1.5]


def test_openfoam_finds_each_value_in_its_cell(case, solved):
    data = open_dataset(case)
    write_prediction(case, data, [data.frame(1)])
    run(case, "postProcess", "-func", "components(U)", "-latestTime")
    assert_allclose(
        internal_field(case / "1.25/Uy"), internal_field(solved / "0.5/U")[:, 1:2], 1e-6
    )


def test_predicted_times_in_a_case_are_frames_only_when_named(case):
    data, before = open_dataset(case), snapshot(case)
    frames = frames_of(data)
    write_prediction(case, data, frames[:3])
    assert before.items() <= snapshot(case).items()
    assert_array_equal(frames_of(open_dataset(case)), frames)
    assert open_dataset(case).prediction is None
    assert_array_equal(frames_of(open_dataset(case, select="scalesplit_prediction")), frames[:3])
    assert open_dataset(case / "1.5").prediction == {"model": "a test"}
    with pytest.raises(ScaleSplitError, match=r"earlier prediction.*--overwrite"):
        write_prediction(case, data, frames[3:])
    write_prediction(case, data, frames[3:], overwrite=True)
    assert open_dataset(case, select="scalesplit_prediction").times().tolist() == [1.25]
    # When the solver itself writes that time, it is the solver's.
    control(case, startTime=1, endTime=1.25)
    run(case, "pisoFoam")
    assert open_dataset(case).times()[-1] == 1.25


def test_the_mark_outlasts_openfoams_tools(case):
    decompose(case, (1, 2, 1), "-time", "0:")
    keep_only_processors(case)
    data = open_dataset(case)
    write_prediction(case, data, [data.frame(0)])
    run(case, "reconstructPar")
    for folder in case.glob("processor*"):
        shutil.rmtree(folder)
    control(case, writeFormat="binary")
    run(case, "foamFormatConvert")
    assert open_dataset(case).times()[-1] == 1
    assert_array_equal(open_dataset(case / "1.25").frame(0), data.frame(0))


def test_a_predicted_case_is_no_trajectory_of_the_folder_that_holds_it(case):
    data = open_dataset(case)
    write_prediction(case.with_name("forecast.foam"), data, [data.frame(0)])
    assert open_dataset(case.parent).trajectory_count == 1
    assert open_dataset(case.parent / "*").trajectory_count == 1


def test_a_prediction_from_uniform_initial_fields_restarts(case):
    frame = open_dataset(case).frame(0)
    keep_only_processors(case)
    write_prediction(out := case.with_name("forecast.foam"), open_dataset(case), [frame])
    control(out, endTime=0.5)
    assert "Time = 0.375" in run(out, "pisoFoam")


def test_times_are_spelt_as_the_case_asks(case):
    control(case, timeFormat="fixed", timePrecision=3)
    data = open_dataset(case)
    write_prediction(case, data, frames_of(data)[:2])
    assert (case / "1.500/U").is_file()


def test_what_cannot_be_written_is_refused_and_leaves_nothing(case, snapped, tmp_path):
    data, out = open_dataset(case), tmp_path / "forecast.foam"
    other = shutil.copytree(snapped, tmp_path / "other")
    frames, before = frames_of(data), snapshot(tmp_path)
    with pytest.raises(ScaleSplitError, match=r"0.5 is the solver's own"):
        write_prediction(case, data, frames[:1], start=0, overwrite=True)
    with pytest.raises(ScaleSplitError, match="does not hold a copy of the mesh"):
        write_prediction(other, data, frames[:1])
    for target in out, case:
        with pytest.raises(ScaleSplitError, match="solids are not those of the mesh"):
            write_prediction(target, data, frames[:1], solids=np.zeros((2, *data.shape)))
    for changed in open_dataset(other, spacing=1), open_dataset(case, box="0:6,0:8,0:6"):
        with pytest.raises(ScaleSplitError, match="whole of a rectilinear mesh"):
            write_prediction(out, changed, [changed.frame(0)])
    assert snapshot(tmp_path) == before
