import io

import numpy as np
import pytest
from toy_models import Damped, taught, workspace
from toy_town import FIELDS, GRID, X, block, neutral_town, town, wind

from scalesplit import ScaleSplitError, from_arrays
from scalesplit.wind.report.sections import wind_sections
from scalesplit.wind.rollouts.options import wind_options
from scalesplit.wind.rollouts.study import WindStudy


def sections(data, factor=1.0, **options):
    return wind_sections(
        WindStudy(Damped(data, factor), data, workspace(), wind_options(**options))
    )


def test_a_calm_surrogate_is_called_unsafe_and_maps_hold_for_one_wind():
    maps, comfort, probes = sections(town(), 0.5, steps=2)
    # 1.1 × (0.5 + 0.25) / 2 of the true mean.
    assert maps.tables["wind_agreement"].rows[0][5] == pytest.approx(-58.75, abs=1e-3)
    assert "unsafe" in maps.findings[0].text
    assert "this wind only" in maps.figures["wind_maps"].get_suptitle()
    assert "this wind only" in comfort.figures["comfort_maps"].get_suptitle()
    assert [row[1:] for row in comfort.tables["comfort_classes"].rows[:2]] == [[0, 100], [100, 0]]
    simulated, predicted = maps.figures["wind_maps"].axes[:2]
    assert simulated.collections[0].get_clim() == predicted.collections[0].get_clim()
    lines = probes.curves["wind_series_probe_1"].lines
    np.testing.assert_allclose(lines["simulation"], [2.475, 3.025], rtol=1e-5)
    np.testing.assert_allclose(lines["surrogate"], [3.025 / 2, 3.025 / 4], rtol=1e-5)


def test_a_rose_weights_the_winds(tmp_path):
    (rose := tmp_path / "rose.csv").write_text("direction,frequency,A,k\nW,70,6,2\nS,30,4,2\n")
    comfort = sections(neutral_town((270, 180)), rose=rose, steps=2)[1]
    assert [row[3] for row in comfort.tables["comfort_winds"].rows] == pytest.approx([70, 30])
    figure = comfort.figures["comfort_exceedance"]
    figure.savefig(io.BytesIO(), dpi=20)
    assert "weighted by the wind rose" in figure.get_suptitle()


def test_a_diverged_rollout_gives_no_maps():
    (section,) = sections(town(), 100.0)
    assert "diverged at step 2" in section.left_out
    assert not section.figures


def test_another_inflow_cannot_be_compared():
    with pytest.raises(ScaleSplitError, match="predict"):
        sections(town(), inflow="speed=9")


def test_the_headline_is_an_error_place_by_place_beside_the_training_map():
    # After training's six frames the west is 20% faster and the east 20% slower, and after one
    # more it is 30%. Averaged over the site, nothing changes.
    values = np.repeat(wind(270, block(), 1), 10, axis=0)
    values[:, 0] += np.arange(10).reshape(-1, 1, 1, 1)
    solid = block(slice(5, 7))
    values[:, 1] = np.where(solid, 0, values[0, 1, 0])
    side = np.sign(124 - X) * (abs(X - 124) < 20)
    values[6, 1] *= 1 + 0.2 * side
    values[7:, 1] *= 1 + 0.3 * side
    data = from_arrays(values, fields=FIELDS, grid=GRID, solid=solid)
    model = taught(Damped(data), data, data.pairs()[:5])
    study = WindStudy(model, data, workspace(), wind_options(steps=8))
    (case,) = study.cases
    # No frame of training is passed off as held out, although the record is short without them.
    assert (case.held_out, case.start, case.simulated.times) == (True, 6, [7, 8, 9])
    changed = 94 / 114
    assert case.agreement("mean").bias == pytest.approx(0, abs=1e-6)
    assert case.agreement("mean").error == pytest.approx(0.1 * changed, rel=1e-5)
    assert case.agreement_of_reuse("mean").error == pytest.approx(0.3 * changed, rel=1e-5)
    (finding,) = wind_sections(study)[0].findings
    assert finding.verdict == "error 8%, training map 25%"
    # It beats that map only by keeping the frame that it was given.
    assert "starting frame is off by 8.2%. The surrogate is no better" in finding.text


def test_frames_that_training_saw_are_called_so():
    data = town((270, 270, 271), [block(), block(levels=2), block(levels=4)])
    model = taught(Damped(data), data, data.pairs(0) + data.pairs(1))
    maps, comfort, _ = wind_sections(
        WindStudy(model, data, workspace(), wind_options(trajectory=0, steps=2))
    )
    assert "on frames that training used" in maps.findings[0].text
    assert "no better" in maps.findings[0].text
    assert comfort.tables["comfort_winds"].rows[0][-1] == "no"
