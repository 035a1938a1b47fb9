import json
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from scalesplit.wind.pedestrian import HeightMap, load_model
from scalesplit.wind.pedestrian.features import describe
from scalesplit.wind.pedestrian.first_network import FirstNetwork
from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.learning.training import train_model
from scalesplit.wind.pedestrian.network import WindNetwork

FIRST_CARD = {
    "format_version": 1,
    "coverage": {"tallest": 48, "densest": 0.6, "smoothest": 1e-4, "roughest": 0.6},
    "interval_factors": [2.8199634552001953, 2.7090320587158203],
    "errors": {"mean_error": 0.18},
}
# What the code that wrote format 1 answered with the weights below: mean, gust and an upper bound.
FIRST_ANSWERS = [
    [0.86544, 0.38786, 0.48019],
    [1.56353, 0.65293, 0.94311],
    [1.59432, 0.84583, 0.68745],
]


@settings(max_examples=4)
@given(st.integers(0, 2**32 - 1), st.booleans())
def test_a_mirrored_site_has_the_mirrored_wind_whatever_the_weights(seed, draft):
    random, samples = np.random.default_rng(seed), torch.zeros(160, 128)
    for x, y in random.integers(20, 90, (3, 2)):
        samples[x : x + 25, y : y + 18] = random.uniform(3, 20)
    torch.manual_seed(seed)
    network = WindNetwork().requires_grad_(False)
    first, second = (
        network(*(part[None] for part in describe(plan, 0.05)), np.array([0.05]), draft)
        for plan in (samples, samples.flip(1))
    )
    second.flow[:, 1] *= -1
    for one, other in zip(first, second, strict=True):
        assert torch.allclose(one, other.flip(-1), atol=1e-4)
        assert not torch.allclose(one, other, atol=1e-2)


def test_a_model_of_the_first_format_answers_as_it_did_and_can_be_fine_tuned(tmp_path):
    # Seeds come from the names, so a renamed or reshaped weight changes the answers.
    weights = {
        name: np.random.default_rng(zlib.crc32(name.encode()))
        .uniform(-0.12, 0.12, weight.shape)
        .astype(np.float32)
        for name, weight in FirstNetwork().state_dict().items()
    }
    save_file(weights, tmp_path / "wind.safetensors")
    (tmp_path / "wind.json").write_text(json.dumps(FIRST_CARD))
    heights = np.zeros((96, 112))
    heights[24:46, 30:52], heights[56:76, 54:84] = 30, 14
    site, model = HeightMap(heights, 1.0), load_model(tmp_path)
    ratios = model.predict(site, [200], roughness=0.1)
    found = np.concatenate([ratios.mean, ratios.gust, ratios.mean_bounds[1]])
    assert found[:, [10, 50, 80], [40, 53, 90]] == pytest.approx(np.array(FIRST_ANSWERS), rel=1e-3)

    even = np.full(heights.shape, 0.5)
    examples = [Example.from_maps(site, 200, even, even / 4, roughness=0.1)]
    tuned = train_model(examples, examples, updates=1, start=model)
    tuned.save(tmp_path)
    assert load_model(tmp_path).card == tuned.card and tuned.card.format_version == 1
