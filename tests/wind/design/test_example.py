"""The tutorial and a wind-tunnel model, with the weights that ship."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
import xarray

import scalesplit
from scalesplit.cli.main import main

ROOT = Path(__file__).parents[3]


def test_the_tutorial_finds_that_the_tower_makes_its_square_windier(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / "wind-tutorial.md").read_text("utf-8")
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code.replace("sectors=8", "sectors=4").replace("225", "270"), {})
            continue
        with pytest.raises(SystemExit) as stopped:
            main([*shlex.split(code)[1:], "--sectors", "4"])
        assert not stopped.value.code
    square = xarray.load_dataset("tower/wind.nc").sel(x=slice(85, 160), y=slice(5, 80))
    assert square["mean_speed"].mean() > 1.1 * square["mean_speed_before"].mean()


def test_a_scale_model_has_the_wind_of_the_real_site(tmp_path):
    speeds = []
    for size in 1, 0.01:
        block = trimesh.creation.box(bounds=size * np.array([(-10, -10, 0), (10, 10, 20)]))
        block.export(tmp_path / "block.stl")
        lengths = {"height": 2 * size, "reference_height": 20 * size, "roughness": 0.04 * size}
        maps = scalesplit.assess_wind(tmp_path / "block.stl", direction=270, **lengths).maps
        x, y = size * np.array([[14, 0, -30], [0, 14, -30]])
        speeds.append(maps["mean_speed"][0].interp(x=("point", x), y=("point", y)).values)
    assert speeds[1] == pytest.approx(speeds[0], rel=0.02)
    wake, corner, _ = speeds[0]
    assert wake < corner
