"""Frames on disk."""

import numpy as np

from scalesplit import progress
from scalesplit.data.assembly import assemble
from scalesplit.data.boxes import read_box
from scalesplit.data.fields import DISTANCE, SOLID
from scalesplit.data.naming import Channels, find_fields
from scalesplit.data.placement import Placement
from scalesplit.errors import ScaleSplitError


class Store:
    def __init__(self, name, groups, options):
        self.name, self.options, self.notes = name, options, []
        placement = Placement(groups[0])
        runs = [assemble(files, Placement(files), self.note) for files in groups]
        self.group_sizes = [len(group) for group in runs]
        self.trajectories = [run for group in runs for run in group]
        self.shape, self.coordinates = placement.shape, placement.coordinates
        self.wraps = options.periodic or groups[0][0].periodic
        first = self.trajectories[0]
        self.moving = Channels.of(find_fields([p[0].variable for p in first.frames[0].values()], {}))
        static = find_fields([p[0].variable for p in first.static.values()], {})
        rank = {SOLID: 0, DISTANCE: 1}
        self.static = Channels.of(dict(sorted(static.items(), key=lambda e: rank.get(e[0].name, 2))))

    def note(self, message):
        if message not in self.notes:
            self.notes.append(message)
            progress.note(message)

    def trajectory(self, index):
        if not 0 <= index < len(self.trajectories):
            raise ScaleSplitError(f"{self.name} has no trajectory {index}.")
        return self.trajectories[index]

    def read(self, index, region, trajectory) -> np.ndarray:
        return read_box(self.trajectory(trajectory).frames[index], self.moving.sources, region, None)

    def read_static(self, region, trajectory) -> np.ndarray:
        return read_box(self.trajectory(trajectory).static, self.static.sources, region, None)
