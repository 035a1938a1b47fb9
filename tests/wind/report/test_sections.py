import io

import numpy as np
import pytest
from toy_models import Damped, workspace
from toy_town import town

from scalesplit import ScaleSplitError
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
    comfort = sections(town((270, 180)), rose=rose, steps=2)[1]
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
