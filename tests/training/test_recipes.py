import pytest
import torch
from toy_flows import FIELDS

from scalesplit import Field, Grid, ScaleSplitError, Surrogate
from scalesplit.model.specification import Problem, Specification
from scalesplit.paper.published import MHD64
from scalesplit.training.recipes import planning
from scalesplit.training.recipes.budget import TrainingBudget
from scalesplit.training.recipes.recipe import parse_assignment


def outline(recipe, grid, fields=FIELDS, minutes=10, travel=0.5):
    problem = Problem(grid=grid, fields=fields)
    budget = TrainingBudget(problem, minutes, torch.device("cpu"), lambda: travel)
    architecture = planning.recipe_for(recipe, budget).architecture
    with torch.device("meta"):
        return Surrogate(Specification(problem=problem, architecture=architecture))


@pytest.mark.parametrize(
    ("recipe", "size", "fields", "millions", "coarse"),
    [
        ("paper-mhd64", 64, (*FIELDS, Field("magnetic_field", 1)), [56.6, 134.3], 24),
        ("paper-jhtdb256", 256, FIELDS, [134.2, 134.3], 64),
    ],
)
def test_parameter_counts_are_table_10s(recipe, size, fields, millions, coarse):
    model = outline(recipe, Grid.uniform((size,) * 3), fields)
    assert [round(planning.parameter_count(part) / 1e6, 1) for part in model.operators] == millions
    assert model.parent.grid.shape == (coarse,) * 3


def test_the_urban_recipe_has_appendix_b8s_grids():
    model = outline("paper-urban", Grid.uniform((500, 150, 500), periodic=(False,) * 3))
    assert model.parent.grid.shape == (125, 50, 125)
    assert (model.parent.patch, model.child.patch) == ((32,) * 3, (16,) * 3)


def test_epochs_count_the_papers_patches():
    assert MHD64.fine_tuning.update_count(pairs=792) == 300 * 792 * 64 // 8


@pytest.mark.parametrize("recipe", ["paper", "default"])
def test_more_time_buys_a_larger_child(recipe):
    grid = Grid.uniform((64, 64, 64))
    short, long = (outline(recipe, grid, minutes=minutes).child for minutes in (1, 1000))
    assert planning.parameter_count(long) > 4 * planning.parameter_count(short)


def test_a_recipe_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "mine.toml"
    text = 'base = "paper-mhd64"\r\npretraining = "none"\r\n[child.network]\r\nwidth = 8\r\n'
    path.write_bytes(b"\xef\xbb\xbf" + text.encode())
    name, settings = planning.resolve(path, dict([parse_assignment("coarse=[8, 6, 4]")]))
    recipe = MHD64.with_settings(settings)
    assert (name, recipe.child.network.width, recipe.coarse) == ("paper-mhd64", 8, (8, 6, 4))
    assert list(recipe.stages) == ["parent_training", "fine_tuning"]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("fine_tuning.bach=4", "fine_tuning.bach: no such setting"),
        ("fine_tuning.batch=0", "fine_tuning.batch: .*greater"),
        ("fine_tuning.learning_rate=nan", "learning_rate: .*finite"),
        ("parent_training=none", "no parent_training"),
        ("width", "KEY=VALUE"),
    ],
)
def test_bad_settings_are_named(assignment, message):
    with pytest.raises(ScaleSplitError, match=message):
        MHD64.with_settings(dict([parse_assignment(assignment)]))
