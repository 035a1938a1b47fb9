import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_flows import dataset, drifting
from toy_walls import FIELDS, convection, periodic_curl, staggered

from scalesplit import Field, Grid, ScaleSplitError, from_arrays
from scalesplit.data.checks import inspection
from scalesplit.data.constraints import measures
from scalesplit.data.constraints.choices import choose_constraints
from scalesplit.grid.nodes import cell_widths
from scalesplit.grid.schemes import AxisRule

STRETCHED = (1 + np.tanh(2 * np.linspace(-1, 1, 17)) / np.tanh(2)) / 2


def found(data, *changes):
    pairs = [pair for index in range(data.trajectory_count) for pair in data.pairs(index)]
    return choose_constraints(data, pairs, changes)


def held(data, *changes):
    return {each.name: each for each in found(data, *changes).held.every}


def frames_of(data):
    return np.stack([data.frame(index) for index in range(data.frame_count())])


@pytest.mark.parametrize(
    "scheme", ["spectral", "central", "central4", "staggered", "forward", "backward"]
)
def test_the_solvers_own_scheme_is_recognized(scheme):
    divergence = held(periodic_curl(scheme))["divergence:velocity"]
    assert divergence.rules == (AxisRule(scheme),) * 3
    assert divergence.level < 1e-6


def test_samples_of_a_finer_grid_are_measured_but_not_projected():
    fine = frames_of(periodic_curl("spectral", (24, 20, 16), decay=6))
    (divergence,) = found(dataset(fine[..., ::2, ::2, ::2].copy())).divergences
    assert 0.01 < divergence.level < 0.35
    assert not divergence.held


def test_a_divergence_that_is_slight_but_not_beside_a_step_is_left():
    exact = frames_of(periodic_curl("spectral"))
    frames = exact[:1] + 1e-3 * exact + 1e-3 * drifting(times=[0])
    assert "divergence:velocity" not in held(dataset(frames))


@pytest.mark.parametrize("periodic", ["xyz", "xy", "none"])
def test_data_that_obey_nothing_get_nothing(periodic):
    assert not held(dataset(periodic=periodic))


@pytest.mark.parametrize("kind", ["gauss", "lobatto", "legendre"])
def test_convection_has_its_walls_bounds_and_divergence(kind):
    constraints = held(convection(kind))
    values = {name: each.value for name, each in constraints.items() if each.kind == "wall"}
    assert values.pop("wall:temperature:z-low") == 1
    assert list(values.values()) == [0] * 7
    bounds = constraints["bounds:temperature"]
    assert (bounds.low, bounds.high) == (0, 1)
    assert constraints["divergence:velocity"].rules == (AxisRule("spectral"),) * 3


@pytest.mark.parametrize("kind", ["gauss", "lobatto"])
def test_walls_are_found_however_close_the_points_crowd(kind):
    assert len(held(convection(kind, (6, 6, 256), 4))) == 10


def test_a_calm_far_field_is_no_wall():
    z = np.linspace(-1, 1, 24)
    frames = 1 + drifting((8, 8, 24), channels=1) * np.exp(-18 * z**2)
    assert not found(dataset(np.float32(frames), "xy", (Field("heat"),))).walls


def test_a_stretched_staggered_grid_has_its_walls_half_a_cell_away():
    constraints = held(data := staggered(STRETCHED))
    np.testing.assert_allclose(cell_widths(data.grid, 2), np.diff(STRETCHED), rtol=1e-3)
    assert constraints["divergence:velocity"].rules == (AxisRule("staggered"),) * 3
    wall = constraints["wall:velocity_x:z-high"]
    assert (wall.value, wall.reach) == (0, "cubic")


def test_a_last_cell_that_lacks_its_outer_face_is_left_free():
    frames = frames_of(data := staggered(STRETCHED))
    frames[:, 3, ..., -1] *= 2
    rules = held(from_arrays(frames, fields=FIELDS, grid=data.grid))["divergence:velocity"].rules
    assert rules[2] == AxisRule("staggered", (0, 2))


def test_a_wall_value_that_differs_among_cases_is_kept_from_the_state():
    frames = np.stack([frames_of(data := convection())] * 2)
    frames[1, :, 0] *= 2
    cases = from_arrays(frames, fields=FIELDS, grid=data.grid, parameters={"heat": [1, 2]})
    constraints = held(cases)
    assert constraints["wall:temperature:z-low"].value is None
    assert constraints["wall:temperature:z-high"].value == 0


@pytest.mark.parametrize(
    ("name", "shape", "expected"),
    [
        ("dye", lambda v: 1 / (1 + np.exp(-2 * v)), (0, 1)),
        ("smoke", lambda v: np.maximum(v, 0), (0, None)),
        ("density", lambda v: 2 + np.sin(v), (0.01, None)),
        ("temperature", lambda v: 300 + v, None),
        ("share", lambda v: 0.5 + 0.01 * v, None),
    ],
)
def test_a_bound_needs_a_reason(name, shape, expected):
    data = dataset(np.float32(shape(drifting(channels=1))), fields=(Field(name),))
    bounds = held(data).get(f"bounds:{name}")
    assert (bounds and (bounds.low, bounds.high)) == expected


@settings(max_examples=8)
@given(st.integers(1, 29))
def test_one_frame_outside_a_bound_disproves_it(index):
    frames = np.maximum(drifting(times=range(30), channels=1), 0)
    frames[index, 0, 3, 2, 1] = -1
    assert not held(dataset(frames, fields=(Field("smoke"),)))


def test_large_frames_are_measured_in_blocks_alike(monkeypatch):
    frame = (data := convection()).frame(3) + 0.01 * drifting((12, 10, 12), [0])[0]
    constraints = found(data)

    def measured(**blocks):
        size = measures.divergence_size(
            lambda region: frame[1:][:, *region],
            data.grid,
            constraints.divergences[0].rules,
            **blocks,
        )
        read = measures.chosen(lambda region: frame[:, *region], 0)
        rest = constraints.walls[0], *constraints.bounds
        return [*size, *(measures.departure(each, data.grid, read, read) for each in rest)]

    whole = measured()
    monkeypatch.setattr(measures, "BLOCK_CELLS", 200)
    np.testing.assert_allclose(measured(cells=200, most_blocks=100), whole, rtol=1e-9)


def test_the_user_adds_and_removes_constraints():
    data = convection()
    left = held(data, "no-wall:velocity", "no-wall:temperature:z-high", "no-divergence")
    assert left.keys() == {"wall:temperature:z-low", "bounds:temperature"}
    own = held(data, "none", "bounds:temperature:-1:inf", "wall:velocity:z-low:2")
    assert [each.description for each in own.values()] == [
        *(f"velocity_{axis} = 2 at the z-low wall beyond the last point" for axis in "xyz"),
        "temperature at least -1",
    ]
    assert own["wall:velocity_x:z-low"].level > 1
    assert found(data, "no-mean", "mean:velocity_x").means == {
        channel: channel == "velocity_x" for channel in data.channels
    }
    assert "divergence:velocity" in held(dataset(), "divergence:velocity")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("energy", "no constraint 'energy'"),
        ("no-bounds:salt", "names no field"),
        ("divergence:temperature", "needs a vector field"),
        ("wall:temperature", "name the wall"),
        ("wall:temperature:x-low", "open axis"),
        ("bounds:temperature:1:0", "lowest value below"),
        ("bounds:temperature:cold:1", "'cold' is not a number"),
    ],
)
def test_a_wrong_change_is_refused_by_name(change, message):
    with pytest.raises(ScaleSplitError, match=message):
        found(convection(), change)


def test_a_flow_at_rest_or_in_parallel_layers_has_no_divergence_to_find():
    frames = np.zeros((4, 4, 8, 8, 8), np.float32)
    assert not found(
        from_arrays(frames, fields=FIELDS, grid=Grid.uniform(8, periodic="xy"))
    ).divergences
    frames[:, 1] = np.sin(np.arange(8)) * np.arange(1, 5).reshape(4, 1, 1, 1)
    assert not found(from_arrays(frames, fields=FIELDS, grid=Grid.uniform(8))).divergences


def test_inspect_lists_them():
    report = inspection.inspect(convection(), 2**20)
    names = {entry["name"] for entry in report["constraints"]}
    assert names >= {*held(convection()), "mean:velocity_z"}
    assert "temperature from 0 to 1" in inspection.as_text(report)
