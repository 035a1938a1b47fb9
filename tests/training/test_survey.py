import functools

import numpy as np
import pytest
import torch
from toy_flows import FIELDS, dataset, quick_train
from toy_models import pairs_of, untrained, workspace
from toy_turbulence import turbulence

from scalesplit import Field, Grid, ScaleSplitError, from_arrays
from scalesplit.data.splits import Split
from scalesplit.grid.patches import Patches
from scalesplit.grid.symmetry import Symmetry, named_symmetries
from scalesplit.model.frames import HeldFrames, Interpolated
from scalesplit.training import session, survey
from scalesplit.training.augmentation import shown_symmetries
from scalesplit.training.extents import extents_of
from scalesplit.training.sampler import Sampler

SIDE = 16
WAVENUMBERS = np.stack(np.meshgrid(*[np.fft.fftfreq(SIDE)] * 3, indexing="ij"))


def smooth(generator, *leading):
    spectrum = np.fft.fftn(generator.normal(size=(*leading, SIDE, SIDE, SIDE)), axes=(-3, -2, -1))
    field = np.fft.ifftn(spectrum * np.exp(-20 * (WAVENUMBERS**2).sum(0)), axes=(-3, -2, -1)).real
    return field / field.std()


def surveyed(frames):
    data = dataset(np.float32(frames))
    pairs = [pair for index in range(data.trajectory_count) for pair in data.pairs(index)]
    return pairs_of(data, pairs), np.arange(len(pairs))


@functools.cache
def isotropic(seed=0):
    return turbulence(24, 10, seed)


def found(frames, ranks=(0, 1)):
    return set(survey.data_symmetries(*surveyed(frames), ranks))


def group(names, grid=None):
    return set(named_symmetries(names.split(), grid or Grid.uniform(SIDE)))


@pytest.mark.parametrize("seed", [0, 1])
def test_a_short_record_of_isotropic_turbulence_has_every_symmetry(seed):
    assert len(found(isotropic(seed))) == 48


@pytest.mark.parametrize(
    ("physics", "true"),
    [
        ({"buoyancy": 0.05}, "mirror-xy swap-xy"),
        ({"buoyancy": 2.0}, "mirror-xy swap-xy"),
        ({"rotation": 0.1}, "rotate-z mirror-z"),
        ({"rotation": 3.0}, "rotate-z mirror-z"),
        ({"shear": 0.5, "settling": 90, "seed": 4}, "mirror-xyz"),
    ],
)
def test_no_symmetry_is_found_that_the_equations_lack(physics, true):
    assert found(turbulence(24, 10, **physics)) <= group(true)


def test_a_slight_mean_wind_leaves_the_symmetries_about_its_direction():
    assert found(turbulence(24, 10, wind=0.03)) == group("mirror-yz swap-yz")


def test_vorticity_does_not_mirror_like_a_velocity():
    velocity = isotropic().copy()[:, 1:]
    waves = np.stack(np.meshgrid(*[np.fft.fftfreq(24)] * 3, indexing="ij"))
    spectrum = np.fft.fftn(velocity, axes=(2, 3, 4))
    curl = np.fft.ifftn(1j * np.cross(waves[None], spectrum, axis=1), axes=(2, 3, 4)).real
    fields = Field("velocity", 1), Field("vorticity", 1)
    data = dataset(np.float32(np.hstack([velocity, curl])), fields=fields)
    shown = survey.data_symmetries(pairs_of(data), np.arange(9), (1, 1))
    assert set(shown) == group("rotate-xy")


def test_the_forcing_is_part_of_the_evidence():
    frames = isotropic().copy()
    force = np.zeros_like(frames[:, 1:])
    force[:, 2] = 1
    steps, rows = surveyed(frames)
    held = HeldFrames(torch.from_numpy(force), steps.state.grid)
    steps = steps.with_input("forcing", held).with_input("next_forcing", held)
    assert set(survey.data_symmetries(steps, rows, (0, 1), (1,))) == group("mirror-xy swap-xy")


HEIGHTS = -np.cos(np.pi * (np.arange(SIDE) + 0.5) / SIDE)
WALLS = Grid((tuple(range(SIDE)), tuple(range(SIDE)), tuple(HEIGHTS)), (True, True, False))


@pytest.mark.parametrize(
    ("wind", "warmth", "damping", "true"),
    [
        (8 * (1 - HEIGHTS**8), 0, 1 - HEIGHTS**2, "mirror-yz"),
        (8 * HEIGHTS**3, 0, 1 - HEIGHTS**2, "mirror-y flip-y"),
        (0, -(HEIGHTS**5), 1 - HEIGHTS**2, "mirror-xy swap-xy"),
        (0, 0, 1 + HEIGHTS, "mirror-xy swap-xy"),
        (8 * np.tanh(3 * (1 + HEIGHTS)), 0, 1 - HEIGHTS**2, "mirror-y"),
    ],
    ids=["channel", "couette", "convection", "free surface", "boundary layer"],
)
def test_walls_are_mirrored_only_if_they_are_alike(wind, warmth, damping, true):
    frames = smooth(np.random.default_rng(0), 10, 4) * damping
    frames[:, 0] += warmth
    frames[:, 1] += wind
    data = from_arrays(np.float32(frames), fields=FIELDS, grid=WALLS)
    assert set(survey.data_symmetries(pairs_of(data), np.arange(9), (0, 1))) == group(true, WALLS)


def test_a_mirrored_patch_is_the_patch_of_the_mirrored_flow():
    frames = np.float32(smooth(np.random.default_rng(0), 2, 4))
    mirrored = frames[..., ::-1] * np.float32([1, 1, 1, -1]).reshape(4, 1, 1, 1)
    data, image = (from_arrays(each, fields=FIELDS, grid=WALLS) for each in (frames, mirrored))
    network = {"kind": "local", "width": 4, "depth": 1}
    model = untrained(data, child={"network": network, "patch": 6, "positions": "distance"})

    def cut(source, corner, *symmetry):
        inputs, executor = pairs_of(source).inputs, workspace()
        coarse = executor.coarsen(inputs["state"], model.coarse_shape)
        inputs["condition"] = Interpolated(coarse, WALLS, executor.device)
        patches = Patches(np.array([corner]), (6, 6, 6))
        return model.child.cut(inputs, np.zeros(1, int), patches, *symmetry)

    turned = cut(data, (3, 2, 0), Symmetry(signs=(1, 1, -1)))
    assert {"z", "condition"} <= turned.keys()
    torch.testing.assert_close(turned, cut(image, (3, 2, SIDE - 6)))


def test_cases_keep_only_what_all_of_them_show():
    frames = turbulence(24, 10, rotation=0.1)
    mirrored = frames[:, :, ::-1] * np.float32([1, -1, 1, 1]).reshape(4, 1, 1, 1)
    data = dataset(np.stack([frames, mirrored]), parameters={"rotation": [0.1, -0.1]})
    split = Split(data.pairs(0) + data.pairs(1), [], [])
    extents = extents_of(untrained(data), data, split, workspace())
    assert shown_symmetries(data, extents) == group("rotate-z mirror-z")


@pytest.mark.parametrize(("names", "count"), [("mirror-x, mirror-z", 4), ("none", 1), ("all", 8)])
def test_declared_symmetries_are_trained_with(names, count, tmp_path, monkeypatch):
    used = set()
    monkeypatch.setattr(
        session, "Sampler", lambda *a, **k: used.update(*a[5:6]) or Sampler(*a, **k)
    )
    quick_train(dataset(periodic="xy"), tmp_path, "default", {"symmetries": names})
    assert len(used) == count


@pytest.mark.parametrize(
    ("names", "message"), [("swap-xy", "onto itself"), ("mirror-w", "no symmetry 'mirror-w'")]
)
def test_declared_symmetries_are_checked_against_the_grid(names, message, tmp_path):
    with pytest.raises(ScaleSplitError, match=message):
        quick_train(dataset(), tmp_path / "run", "default", {"symmetries": names})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("cells", [1, 2])
def test_travel_is_how_far_a_pattern_moves(cells):
    field = 1e-9 * smooth(np.random.default_rng(1), 4)
    frames = np.stack([np.roll(field, cells * time, axis=2) for time in range(4)])
    assert survey.travel(*surveyed(frames)) == pytest.approx(cells, rel=0.2)
