"""The grid of a dataset: from the options, else from the files, else from the values."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from scalesplit.data.inference import seams
from scalesplit.data.inference.divergence import NEARLY_FREE, Gradients
from scalesplit.data.readers.contents import Coordinates
from scalesplit.data.storage.store import Store
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES, Grid, Periodicity, Shape
from scalesplit.grid.regions import centre

SAMPLE_SIDE = 40
_MOST_CHANNELS = 8


def sample_gradients(store: Store) -> Gradients:
    """Of the velocity in the middle of the grid, in the latest frame where it varies."""
    region = centre(store.shape, SAMPLE_SIDE)
    for frame in store.sample_frames():
        values = store.probe(frame, store.moving.velocity, region)
        if np.nan_to_num(values).any():
            break
    positions = zip(_stated_in(store), region, strict=True)
    return Gradients(values, [None if axis is None else axis[span] for axis, span in positions])


def stated_coordinates(
    stored: Coordinates,
    shape: Shape,
    asked: Sequence[float] | None,
    spacing: Sequence[float | None],
) -> list[np.ndarray | None]:
    """From --spacing, else from the stored coordinates, else from a stored spacing."""
    lines = list(stored)
    for axis, (line, size) in enumerate(zip(stored, shape, strict=True)):
        if asked is not None:
            lines[axis] = (0.0 if line is None else line[0]) + asked[axis] * np.arange(size)
        elif line is None and (step := spacing[axis]) is not None:
            lines[axis] = step * (np.arange(size) + 0.5)
    return lines


def _stated_in(store: Store) -> list[np.ndarray | None]:
    return stated_coordinates(
        store.coordinates, store.shape, store.options.spacing, store.files[0].spacing
    )


def is_uneven(positions: np.ndarray) -> bool:
    line = tuple(positions.tolist())
    return Grid((line, line, line), (False, False, False)).is_stretched(0)


def periodic_in_files(store: Store, axis: int) -> bool | None:
    values, period = store.coordinates[axis], store.files[0].period
    if values is not None and period is not None:
        step = np.diff(values).mean()
        return bool(abs(len(values) * step - period) < step / 2)
    stated = {file.periodic[axis] for file in store.files} - {None}
    if len(stated) > 1 and store.options.periodic is None:
        raise ScaleSplitError(
            f"The files of {store.name} disagree on whether {AXES[axis]} is periodic; "
            "choose files with --select, or add --periodic."
        )
    return stated.pop() if stated else None


def stated_periodic(store: Store, axis: int) -> bool | None:
    asked = store.options.periodic
    return periodic_in_files(store, axis) if asked is None else asked[axis]


def frame_readers(store: Store, count: int) -> list[seams.Reader]:
    """Of the velocity and a few more channels, which show as much as all would."""
    sources = list(dict.fromkeys(store.moving.velocity + store.moving.sources))[:_MOST_CHANNELS]
    return [
        partial(store.probe_faces, frame, sources) for frame in store.sample_frames(count=count)
    ]


class Geometry:
    def __init__(self, store: Store, wrapped: Sequence[bool], note: Callable[[str], None]) -> None:
        """`wrapped` marks the axes whose ends were found to repeat each other."""
        self._store, self._wrapped, self._note = store, wrapped, note
        self._stated = _stated_in(store)
        self.has_spacing = all(values is not None for values in self._stated)
        self.shape: Shape = store.shape

    def grid(self) -> Grid:
        if (cause := self._store.files[0].not_lengths) and self._store.options.spacing is None:
            raise ScaleSplitError(
                f"{self._store.name}: {cause}, which is no length. If the grid may be taken as "
                "Cartesian, give the size of its cells in metres with --spacing."
            )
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
        stated = [stated_periodic(self._store, axis) for axis in range(3)]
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

    def _infer(self, axis: int) -> bool | None:
        if self._wrapped[axis]:
            return True
        if (values := self._stated[axis]) is not None and is_uneven(values):
            return False
        return seams.is_periodic(frame_readers(self._store, 3), self.shape, axis)

    def _infer_spacing(self) -> np.ndarray:
        """Values cannot show a length, but incompressible ones show the cells' proportions."""
        store = self._store
        if store.moving.velocity and all(values is None for values in self._stated):
            gradients = sample_gradients(store)
            ratio, scales = gradients.fit()
            if ratio < NEARLY_FREE and ratio < 0.6 * gradients.ratio() and scales.max() > 1.15:
                spacing = np.round(scales, 2)
                self._note(
                    f"The data store no spacing; the velocity is divergence-free for cells of "
                    f"{' × '.join(f'{step:g}' for step in spacing)} (--spacing sets it)."
                )
                return spacing
        lacking = [axis for axis, line in zip(AXES, self._stated, strict=True) if line is None]
        along = f" along {' or '.join(lacking)}" * (len(lacking) < 3)
        self._note(f"The data store no spacing{along}, so lengths count cells (--spacing sets it).")
        return np.ones(3)
