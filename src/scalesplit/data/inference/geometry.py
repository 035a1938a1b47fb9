"""The grid of a dataset: from the options, else from the files, else from the values."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from scalesplit.data.inference import seams
from scalesplit.data.inference.divergence import NEARLY_FREE, Gradients
from scalesplit.data.naming import Source
from scalesplit.data.storage.store import Store
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES, Grid, Periodicity, Shape
from scalesplit.grid.regions import centre

_SAMPLE_SIDE = 40


def sample_gradients(store: Store, vector: Sequence[Source]) -> Gradients:
    """Of a vector field in the middle of the grid, in the latest frame where it varies."""
    region = centre(store.shape, _SAMPLE_SIDE)
    for frame in store.sample_frames():
        values = store.probe(frame, vector, region)
        if np.nan_to_num(values).any():
            break
    positions = zip(stated_coordinates(store), region, strict=True)
    return Gradients(values, [None if axis is None else axis[span] for axis, span in positions])


def stated_coordinates(store: Store) -> list[np.ndarray | None]:
    if store.options.spacing is None:
        return list(store.coordinates)
    return [
        (0.0 if stored is None else stored[0]) + step * np.arange(size)
        for stored, step, size in zip(
            store.coordinates, store.options.spacing, store.shape, strict=True
        )
    ]


def is_uneven(positions: np.ndarray) -> bool:
    line = tuple(positions.tolist())
    return Grid((line, line, line), (False, False, False)).is_stretched(0)


class Geometry:
    def __init__(self, store: Store, note: Callable[[str], None]) -> None:
        self._store, self._note = store, note
        self._stated = stated_coordinates(store)
        self.has_spacing = all(values is not None for values in self._stated)
        # Axes whose last plane repeats the first; it is left out.
        self._repeated = [self._repeats_end(axis) for axis in range(3)]
        x, y, z = (size - cut for size, cut in zip(store.shape, self._repeated, strict=True))
        self.shape: Shape = x, y, z

    def grid(self) -> Grid:
        if unknown := [AXES[axis] for axis in range(3) if self.periodic[axis] is None]:
            raise ScaleSplitError(
                f"{self._store.name} does not say whether it is periodic along "
                f"{', '.join(unknown)}, and its values do not show it; add --periodic xyz, "
                "--periodic xy or the like, or --periodic none."
            )
        x, y, z = (tuple(values.tolist()) for values in self.coordinates)
        return Grid((x, y, z), self.wraps)

    @cached_property
    def wraps(self) -> Periodicity:
        """The periodicity, with unknown axes taken as closed."""
        x, y, z = map(bool, self.periodic)
        return x, y, z

    @cached_property
    def periodic(self) -> tuple[bool | None, ...]:
        stated = [self._stated_periodic(axis) for axis in range(3)]
        found = [self._infer(axis) if stated[axis] is None else stated[axis] for axis in range(3)]
        inferred = [
            f"{AXES[axis]} is {'' if found[axis] else 'not '}periodic"
            for axis in range(3)
            if stated[axis] is None and found[axis] is not None
        ]
        if inferred:
            self._note(f"Inferred from the values: {', '.join(inferred)} (--periodic sets it).")
        return tuple(found)

    @cached_property
    def coordinates(self) -> list[np.ndarray]:
        spacing = np.ones(3) if self.has_spacing else self._infer_spacing()
        return [
            step * np.arange(size) if values is None else values[:size]
            for values, step, size in zip(self._stated, spacing, self.shape, strict=True)
        ]

    def _stated_periodic(self, axis: int) -> bool | None:
        if self._store.options.periodic is not None:
            return self._store.options.periodic[axis]
        return self._in_files(axis)

    def _in_files(self, axis: int) -> bool | None:
        values, period = self._store.coordinates[axis], self._store.files[0].period
        if values is not None and period is not None:
            step = np.diff(values).mean()
            return bool(abs(len(values) * step - period) < step / 2)
        stated = {file.periodic[axis] for file in self._store.files} - {None}
        if len(stated) > 1 and self._store.options.periodic is None:
            raise ScaleSplitError(
                f"The files of {self._store.name} disagree on whether {AXES[axis]} is periodic; "
                "choose files with --select, or add --periodic."
            )
        return stated.pop() if stated else None

    def _readers(self, count: int) -> list[seams.Reader]:
        store = self._store
        return [
            partial(store.probe_faces, frame, store.moving.sources)
            for frame in store.sample_frames(count=count)
        ]

    def _repeats_end(self, axis: int) -> bool:
        if self._in_files(axis) or self._stated_periodic(axis) is False or self._store.staggered:
            return False
        repeats = seams.repeats_end(self._readers(1), self._store.shape, axis)
        if repeats:
            self._note(f"The last plane along {AXES[axis]} repeats the first, and is left out.")
        return repeats

    def _infer(self, axis: int) -> bool | None:
        if self._repeated[axis]:
            return True
        if (values := self._stated[axis]) is not None and is_uneven(values):
            return False
        return seams.is_periodic(self._readers(3), self.shape, axis)

    def _infer_spacing(self) -> np.ndarray:
        """Values cannot show a length, but incompressible ones show the cells' proportions."""
        store = self._store
        if store.moving.velocity and all(values is None for values in self._stated):
            gradients = sample_gradients(store, store.moving.velocity)
            ratio, scales = gradients.fit()
            if ratio < NEARLY_FREE and ratio < 0.6 * gradients.ratio() and scales.max() > 1.15:
                spacing = np.round(scales, 2)
                self._note(
                    f"The data store no spacing; the velocity is divergence-free for cells of "
                    f"{' × '.join(f'{step:g}' for step in spacing)} (--spacing sets it)."
                )
                return spacing
        self._note("The data store no spacing, so lengths count cells (--spacing sets it).")
        return np.ones(3)
