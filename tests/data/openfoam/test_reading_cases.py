import gc
import pickle
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from foam_cases import (
    control,
    decompose,
    edit,
    frames_of,
    internal_field,
    keep_only_processors,
    make_case,
    run,
    snapshot,
    solids_of,
    write,
)
from numpy.testing import assert_allclose, assert_array_equal

from scalesplit import ScaleSplitError, open_dataset
from scalesplit.cli.main import main
from scalesplit.data.openfoam import case as case_module

TIMES = [0.25, 0.5, 0.75, 1]


def cells_in_grid(data, case):
    """The grid cell at each of the centres that OpenFOAM computed."""
    centres, places = internal_field(case / "1/C"), []
    for line, positions in zip(map(np.array, data.grid.coordinates), centres.T, strict=True):
        places.append(np.abs(line[:, None] - positions).argmin(axis=0))
        assert_allclose(line[places[-1]], positions, rtol=1e-6)
    return tuple(places)


def assert_same_flow(data, reference):
    assert data.channels == reference.channels
    assert data.grid == reference.grid
    assert_array_equal(data.times(), reference.times())
    assert_array_equal(solids_of(data), solids_of(reference))
    assert_array_equal(frames_of(data), frames_of(reference))


def test_a_graded_mesh_with_a_building_gives_its_exact_values(solved):
    data = open_dataset(solved)
    assert data.channels == ("velocity_x", "velocity_y", "velocity_z", "nut", "p")
    assert data.grid.periodic == (False, True, False)
    assert data.times().tolist() == TIMES
    cells = cells_in_grid(data, solved)
    for frame, time in zip(frames_of(data), TIMES, strict=True):
        stored = np.hstack(
            [internal_field(solved / f"{time}/{name}") for name in ("U", "nut", "p")]
        )
        assert_array_equal(frame[:, *cells], stored.T.astype(np.float32))
    fluid = np.zeros(data.shape, dtype=bool)
    fluid[cells] = True
    assert not fluid.all()
    assert_array_equal(solids_of(data), ~fluid)
    notes = " ".join(data.note.told)
    assert all(name in notes for name in ("Time 0", "UMean", "UPrime2Mean", "U_0", "Cx"))


@pytest.mark.parametrize(
    "form", ["binary", "compressed", "renumbered", "decomposed", "collated", "partly joined"]
)
def test_every_form_gives_the_same_flow(case, solved, form):
    if form in ("binary", "collated"):
        control(case, writeFormat="binary")
    if form == "compressed":
        control(case, writeCompression="on")
    if form in ("binary", "compressed"):
        run(case, "foamFormatConvert", "-constant")
        assert form == "binary" or (case / "constant/polyMesh/faces.gz").exists()
    elif form == "renumbered":
        write(case, "system/renumberMeshDict", "method random; writeMaps false;")
        for name in "0.25", "0.5", "0.75":
            shutil.rmtree(case / name)
        run(case, "renumberMesh", "-overwrite", "-latestTime", "-dict", "system/renumberMeshDict")
        assert (internal_field(case / "1/p") != internal_field(solved / "1/p")).any()
        assert_same_flow(open_dataset(case, fields="U,p"), open_dataset(solved / "1", fields="U,p"))
        return
    else:
        handler = "collated" if form == "collated" else "uncollated"
        decompose(case, (2, 2, 1), "-time", "0:", "-fileHandler", handler)
        if form == "partly joined":
            shutil.rmtree(case / "1")
            for folder in case.glob("processor*/0.[25]*"):
                shutil.rmtree(folder)
        else:
            keep_only_processors(case)
            shutil.rmtree(case / "constant/polyMesh")
    assert_same_flow(open_dataset(case), open_dataset(solved))


def test_a_foam_file_a_time_folder_and_a_folder_of_cases_are_opened(case, solved):
    (case / "town.foam").touch()
    assert_same_flow(open_dataset(case / "town.foam"), open_dataset(solved))
    assert open_dataset(case / "0.5").times().tolist() == [0.5]
    assert open_dataset(case, select="0.?5").times().tolist() == [0.25, 0.75]
    shutil.copytree(case, case.with_name("other"))
    assert open_dataset(case.parent).trajectory_count == 2
    assert open_dataset(case.parent / "*").trajectory_count == 2


def test_averages_are_read_when_named(solved):
    with pytest.raises(ScaleSplitError, match=r"lacks 'UMean' at the times 0.25, 0.5; --frames"):
        open_dataset(solved, fields="velocity,UMean")
    data = open_dataset(solved, fields="velocity,UPrime2Mean", frames="2:")
    tensor = data.frame(-1)[3:, *cells_in_grid(data, solved)].reshape(3, 3, -1)
    stored = internal_field(solved / "1/UPrime2Mean").astype(np.float32)
    assert_array_equal(tensor[np.triu_indices(3)], stored.T)
    assert_array_equal(tensor, tensor.swapaxes(0, 1))


def test_a_box_cuts_exact_cells_and_ends_the_periodicity_that_it_breaks(solved):
    whole, cut = open_dataset(solved), open_dataset(solved, box="-9:99,1:6,0:6")
    assert_array_equal(frames_of(cut), frames_of(whole)[:, :, :, 1:6])
    assert cut.grid.periodic == (False, False, False)
    assert open_dataset(solved, box="2:9,0:8,0:6").grid.periodic == (False, True, False)


def test_an_unsolved_case_gives_its_uniform_fields(case):
    keep_only_processors(case)
    data = open_dataset(case)
    fluid = ~solids_of(data)
    assert_allclose(data.frame(0)[:, fluid].T, np.tile([1, 0.2, 0, 0, 0], (fluid.sum(), 1)))


def test_an_absolute_pressure_keeps_its_digits(case):
    for time in TIMES:
        values = 101325 + 0.01 * internal_field(case / f"{time}/p")
        listed = " ".join(map(repr, values.ravel().tolist()))
        edit(case / f"{time}/p", r"\(\n.*?\)", f"({listed})")
    data = open_dataset(case)
    assert_array_equal(data.frame(-1)[-1][cells_in_grid(data, case)], values[:, 0])


def test_code_in_a_case_is_never_run(case, solved):
    code = f'#codeStream {{ code #{{ system("touch {case}/ran"); #}}; }}'
    edit(case / "1/U", "noSlip;", f'fixedValue; value {code}; scale #calc "1 + 1";')
    edit(case / "0/U", r"uniform \(1 0.2 0\)", code)
    assert_same_flow(open_dataset(case), open_dataset(solved))
    with pytest.raises(ScaleSplitError, match=r"0/U leaves its values .* never run"):
        open_dataset(case / "0")
    assert not (case / "ran").exists()


@pytest.mark.parametrize("lost", ["cut short", "missing"])
def test_a_last_time_that_the_solver_did_not_finish_is_left_out(case, solved, lost):
    if lost == "missing":
        (case / "1/p").unlink()
    else:
        edit(case / "1/p", "boundaryField.*", "")
    data = open_dataset(case)
    assert_same_flow(data, open_dataset(solved, frames=":3"))
    assert any("did not finish writing p" in note for note in data.note.told)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("0.5/U", r"\)\n\(.*", "", r"0.5/U is truncated"),
        ("0.5/p", r"\(\n\S+\n", "(\n", r"0.5/p .* numbers in place of"),
        ("0.5/p", r"\n\d+\n\(", "\n7\n(", r"0.5/p holds 7 values, but the mesh has"),
        ("constant/polyMesh/faces", r"\)\n4\(.*", "", r"polyMesh is truncated.* of faces"),
    ],
)
def test_damage_is_named(case, file, old, new, cause):
    edit(case / file, old, new)
    with pytest.raises(ScaleSplitError, match=cause):
        open_dataset(case)


def test_a_2d_case_is_not_resampled_into_a_volume(scratch):
    case = make_case(scratch / "flat", cells=(6, 1, 6), buildings=())
    for _ in range(2):
        edit(case / "constant/polyMesh/boundary", r"type +cyclic", "type empty")
    with pytest.raises(ScaleSplitError, match="2D case"):
        open_dataset(case, spacing=1)


def test_a_field_is_read_as_people_write_it(case):
    cells = len(internal_field(case / "1/p"))
    old = "// internalField uniform 7;\r\n/* internalField uniform 8; */"
    for time, values in ("0.5", "uniform 1.5"), ("0.75", f"nonuniform List<scalar> {cells}{{2}}"):
        body = f"{old} dimensions [0 2 -2 0 0 0 0]; internalField {values}; boundaryField {{}}"
        write(case, f"{time}/p", body, "volScalarField")
    data = open_dataset(case)
    pressures = frames_of(data)[1:3, -1][:, ~solids_of(data)]
    assert_array_equal(pressures, np.repeat([[1.5], [2]], cells, axis=1))


def test_a_missing_processor_is_not_taken_for_a_solid(case):
    decompose(case, (2, 2, 1), "-time", "0:")
    keep_only_processors(case)
    with pytest.raises(ScaleSplitError, match="lacks the part of processor1"):
        open_dataset(case / "processor0")
    shutil.rmtree(case / "processor3")
    with pytest.raises(ScaleSplitError, match="lacks the part of processor3"):
        open_dataset(case)


def test_a_mesh_in_a_time_folder_counts_from_then_on_and_a_moving_one_is_refused(case, solved):
    shutil.move(case / "constant/polyMesh", case / "0.5/polyMesh")
    assert_array_equal(
        frames_of(open_dataset(case))[:, :3], frames_of(open_dataset(solved))[1:, :3]
    )
    (case / "1/polyMesh").mkdir()
    shutil.copy(case / "0.5/polyMesh/points", case / "1/polyMesh")
    with pytest.raises(ScaleSplitError, match="moves or changes in time"):
        open_dataset(case)


def test_map_coordinates_that_single_precision_blurs_are_refused(scratch):
    case = make_case(scratch / "far", origin=(0, 5712345.3, 0), buildings=())
    with pytest.raises(ScaleSplitError, match=r"far from the origin.*\(0 -5712346 0\)"):
        open_dataset(case)


def test_reading_leaves_nothing_behind(case, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = snapshot(tmp_path)
    frames_of(open_dataset(case))
    gc.collect()
    assert snapshot(tmp_path) == before


def test_frames_unpack_when_first_read_in_any_thread_or_process(solved, monkeypatch):
    expected = frames_of(open_dataset(solved))
    monkeypatch.setattr(case_module, "_UNPACKED_AT_ONCE", 0)
    data = open_dataset(solved)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(data.frame, [0, 1, 2, 3] * 2))[4:], expected)
    sent = pickle.dumps(data)
    del data
    gc.collect()
    assert_array_equal(frames_of(pickle.loads(sent)), expected)


def test_a_mesh_beyond_the_memory_limit_is_refused_before_it_is_read(solved, capsys):
    with pytest.raises(SystemExit):
        main(["inspect", str(solved), "--memory", "10MiB"])
    assert "Reading the mesh" in capsys.readouterr().err
    open_dataset(solved)
