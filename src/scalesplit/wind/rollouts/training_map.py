"""The cheapest rival of a surrogate: the wind map of its training data, simply reused."""

from collections.abc import Sequence

import numpy as np

from scalesplit.execution.geometries import geometry_digest
from scalesplit.execution.stores import stored_frames
from scalesplit.execution.training_data import sampled_frames, training_pairs
from scalesplit.wind.climate.sectors import angle_between
from scalesplit.wind.rollouts.forecast import WindForecast
from scalesplit.wind.rollouts.inflow import measure_inflow
from scalesplit.wind.rollouts.site import Site
from scalesplit.wind.rollouts.statistics import WindStatistics
from scalesplit.wind.rollouts.survey import Map, Survey

MOST_FRAMES = 64
# A map of the right buildings is worth more than one whose wind is this many degrees nearer.
SAME_BUILDINGS = 45.0


class TrainingMaps:
    def __init__(self, forecast: WindForecast, quantities: Sequence[str]) -> None:
        self.forecast, self.quantities = forecast, quantities
        self.options = forecast.wind.model_copy(update={"probes": ()})
        self.data, pairs = training_pairs(forecast.model, forecast.data) or (forecast.data, [])
        self.frames = sampled_frames(pairs, MOST_FRAMES)
        self.sites = {
            trajectory: Site.of(self.data, trajectory)
            for trajectory in self.frames
            if self.data.grid_of(trajectory).shape == forecast.model.grid.shape
        }
        self.directions = {
            trajectory: measure_inflow(
                site,
                stored_frames(self.data, [(trajectory, self.frames[trajectory][-1])]),
                self.options,
            ).direction
            for trajectory, site in self.sites.items()
        }

    def nearest(self, direction: float) -> dict[str, Map] | None:
        """Of the training trajectory most like this wind. Its own buildings get its mean."""
        buildings = geometry_digest(self.forecast.scene.solids)

        def unlikeness(trajectory: int) -> float:
            same = geometry_digest(self.sites[trajectory].solids) == buildings
            return angle_between(self.directions[trajectory], direction) - SAME_BUILDINGS * same

        if not self.sites:
            return None
        trajectory = min(self.sites, key=unlikeness)
        survey = Survey(self.sites[trajectory], self.options)
        found = WindStatistics(survey, self.forecast.regions)
        for frame in self.frames[trajectory]:
            found.add(stored_frames(self.data, [(trajectory, frame)]), frame)
        maps = {quantity: getattr(found, quantity) for quantity in self.quantities}
        return {name: np.where(survey.open, one, survey.mean(one)) for name, one in maps.items()}
