"""The symmetries that a run turns its patches by: those that the data show, or the user's."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES
from scalesplit.grid.symmetry import IDENTITY, Symmetry, named_symmetries, symmetry_names
from scalesplit.progress import note
from scalesplit.training.extents import Extent
from scalesplit.training.survey.symmetries import MOST_CHANNELS, data_symmetries


def declared_symmetries(names: Sequence[str] | None, data: Dataset) -> set[Symmetry] | None:
    """Checked against the grid of every case. None if the recipe leaves them to the data."""
    if names is not None and "auto" in names:
        if len(names) > 1:
            raise ScaleSplitError("symmetries=auto takes no other names beside it.")
        return None
    group = set.intersection(*(set(named_symmetries(names or (), p.grid)) for p in data.parts))
    components = [name for name in data.static_channels if name[-2:] in {f"_{a}" for a in AXES}]
    if components and len(group) > 1:
        raise ScaleSplitError(
            f"Static inputs turn as scalars, which is wrong for {components[0]}; "
            "train without declared symmetries."
        )
    return group


def shown_symmetries(data: Dataset, extents: Sequence[Extent]) -> set[Symmetry]:
    """Those that every case shows. Each is surveyed alone, since opposite effects would cancel."""
    if len(data.channels) + len(data.forcing_channels) > MOST_CHANNELS:
        note(f"Symmetries are sought in up to {MOST_CHANNELS} channels; see --set symmetries.")
        return {IDENTITY}
    groups: list[list[Symmetry]] = []
    for extent in extents:
        ranks, cases = extent.model.input_ranks, defaultdict(list)
        for row, pair in enumerate(extent.pairs):
            cases[data.case_of(pair.trajectory)].append(row)
        groups += [
            data_symmetries(extent.fine, np.array(rows), ranks["state"], ranks.get("forcing", ()))
            for rows in cases.values()
        ]
    shared = set(groups[0]).intersection(*groups)
    names = ", ".join(symmetry_names(shared)) if len(shared) < 48 else ""
    note(f"The data show {len(shared)} of the cube's 48 symmetries{names and f' ({names})'}.")
    return shared
