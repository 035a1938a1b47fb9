"""Wind at pedestrian height from a site's geometry alone, by simulation or by a trained model."""

from scalesplit.wind.pedestrian.model import WindModel, load_model
from scalesplit.wind.pedestrian.similarity import choose_resolution
from scalesplit.wind.pedestrian.simulation import simulate_site
from scalesplit.wind.pedestrian.site import PEAK_FACTOR, HeightMap, SpeedRatios

__all__ = [
    "PEAK_FACTOR",
    "HeightMap",
    "SpeedRatios",
    "WindModel",
    "choose_resolution",
    "load_model",
    "simulate_site",
]
