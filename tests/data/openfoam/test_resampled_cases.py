import re
import shutil

import numpy as np
import pytest
from foam_cases import (
    centres_of,
    decompose,
    frames_of,
    internal_field,
    keep_only_processors,
    run,
    solids_of,
    vector,
    write,
)
from numpy.testing import assert_allclose, assert_array_equal

from scalesplit import ScaleSplitError, open_dataset


def distance_from_sphere(data):
    return np.linalg.norm(centres_of(data) - np.reshape([5, 4, 0], (3, 1, 1, 1)), axis=0) - 2.2


def test_the_refusal_proposes_options_that_work(snapped):
    with pytest.raises(ScaleSplitError, match="not rectilinear") as refusal:
        open_dataset(snapped)
    spacing, box = re.search(r"--spacing (\S+) --box (\S+)", str(refusal.value)).groups()
    data = open_dataset(snapped, spacing=spacing, box=box)
    assert " × ".join(map(str, data.shape)) in str(refusal.value)
    assert data.grid.periodic == (False, True, False)
    assert open_dataset(**data.origin).grid == data.grid


def test_solids_come_from_the_mesh_and_a_linear_field_is_kept(snapped):
    data = open_dataset(snapped, spacing=0.2, box="1:9,0.6:7.4,0:4", fields="C")
    assert data.grid.periodic == (False, False, False)
    distance, solid = distance_from_sphere(data), solids_of(data)
    # The mesh's flat faces cut slightly into the sphere.
    assert solid[distance < -0.06].all()
    assert not solid[distance > 0].any()
    # The field C is the position itself. It is not extrapolated past the last cell centres.
    inner = (distance > 0.5) & (centres_of(data)[2] > 0.6)
    errors = np.abs(data.frame(0) - centres_of(data)).max(axis=0)[inner]
    assert errors.max() < 0.04
    assert errors.mean() < 0.002


def test_values_and_solids_agree_with_openfoams_probes(snapped, tmp_path):
    case = shutil.copytree(snapped, tmp_path / "case")
    data = open_dataset(case, spacing=0.7, box="0.5:11.5,0.5:7.5,0.5:5.5")
    points = vector(map(vector, centres_of(data).reshape(3, -1).T))
    probed = []
    for scheme in "cell", "cellPoint":
        entries = f"fields (p); interpolationScheme {scheme}; probeLocations {points};"
        write(case, f"system/{scheme}", f'type probes; libs ("libsampling.so"); {entries}')
        run(case, "postProcess", "-func", scheme, "-latestTime")
        probed.append(np.loadtxt(next(case.glob(f"postProcessing/{scheme}/*/p")))[1:])
    fluid = probed[0] > -1e30
    assert_array_equal(solids_of(data).ravel(), ~fluid)
    ours, cells = data.frame(-1)[-1].ravel()[fluid], internal_field(case / "0.75/p")
    nearest, smooth = (values[fluid] for values in probed)
    # OpenFOAM's two schemes differ more from each other than we do from its better one.
    assert np.std(ours - smooth) < 0.75 * np.std(nearest - smooth)
    assert np.float32(cells.min()) <= ours.min() < ours.max() <= np.float32(cells.max())


def test_a_decomposed_mesh_is_resampled_like_the_whole(snapped, tmp_path):
    case = shutil.copytree(snapped, tmp_path / "case")
    decompose(case, (2, 2, 1), "-time", "0:")
    keep_only_processors(case)
    parts, whole = open_dataset(case, spacing=1), open_dataset(snapped, spacing=1)
    assert parts.grid == whole.grid
    assert_array_equal(solids_of(parts), solids_of(whole))
    assert_allclose(frames_of(parts), frames_of(whole), atol=1e-5)


def test_a_box_beyond_the_mesh_adds_no_solids_and_an_odd_spacing_is_not_periodic(snapped):
    wide = open_dataset(snapped, spacing=1, box="-5:20,-3:30,-2:10")
    assert wide.grid == open_dataset(snapped, spacing=1).grid
    assert open_dataset(snapped, spacing=0.7).grid.periodic == (False, False, False)
    with pytest.raises(ScaleSplitError, match=r"fewer than two cells .* along x; try --spacing"):
        open_dataset(snapped, spacing=1, box="50:60,0:8,0:6")
    with pytest.raises(ScaleSplitError, match=r"Resampling .* needs about"):
        open_dataset(snapped, spacing=1e-4)


@pytest.mark.parametrize("options", [(), ("-legacy",), ("-poly-decomp",)])
def test_foam_to_vtk_gives_the_flow_of_the_case(snapped, tmp_path, options):
    case = shutil.copytree(snapped, tmp_path / "case")
    run(case, "foamToVTK", "-noZero", *options)
    exported, original = (open_dataset(path, spacing=0.5) for path in (case / "VTK", case))
    assert_array_equal(exported.times(), original.times())
    assert_array_equal(solids_of(exported), solids_of(original))
    difference = frames_of(exported)[:, :3] - frames_of(original)[:, :3]
    assert difference.std() < (0.02 if "-poly-decomp" in options else 1e-5)
