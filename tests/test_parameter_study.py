"""The tutorial's own commands, on a smaller grid."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import scalesplit
from scalesplit.cli.main import main
from scalesplit.flows import isotropic

PAGE = Path(__file__).parents[1] / "docs" / "parameter-study.md"
# A grid of half the size resolves only a thicker fluid.
THICKER = 2.5
SMALLER = {
    "--size 32 --frames 80": "--size 16 --frames 8",
    "--minutes 3": "--minutes 3 --prefer speed --set parent_training.steps=5 "
    "--set fine_tuning.steps=10 --set symmetries=none",
    "--long-steps 40": "--long-steps 3",
    "--steps 20": "--steps 2",
    "steps=20": "steps=2",
}


def test_the_tutorial_runs_and_predicts_at_the_new_value(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(isotropic, "SPIN_UP_TIME", 1.0)
    text = re.sub(r"0\.0\d+", lambda n: f"{THICKER * float(n[0]):g}", PAGE.read_text("utf-8"))
    for usual, small in SMALLER.items():
        assert usual in text
        text = text.replace(usual, small)
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, {})
            continue
        for line in code.splitlines():
            with pytest.raises(SystemExit) as stopped:
                main(shlex.split(line)[1:])
            assert not stopped.value.code, line

    model, new = scalesplit.load("run"), scalesplit.open_dataset("new.h5")
    (held_out,) = scalesplit.evaluate(model, steps=1)["cases"]
    assert held_out["parameters"] == pytest.approx({"viscosity": THICKER * 0.015})
    assert "dissipation" in Path("run/report.html").read_text("utf-8")
    assert new.parameters() == pytest.approx({"viscosity": THICKER * 0.018})
    start = scalesplit.open_dataset("family.h5").frame(7, 3)
    asked, stored = (
        abs(
            next(model.rollout(start, 1, parameters={"viscosity": THICKER * value})) - new.frame(1)
        ).max()
        for value in (0.018, 0.021)
    )
    assert np.array_equal(new.frame(0), start)
    assert asked < 0.01 * stored
