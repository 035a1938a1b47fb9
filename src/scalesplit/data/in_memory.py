"""Arrays that the user holds in memory: plain, masked, or labelled by xarray."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scalesplit.data.fields import Field, channel_names
from scalesplit.data.naming import find_fields
from scalesplit.data.readers.contents import Index, Variable
from scalesplit.data.readers.stored import axis_of
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES, Grid


@dataclass(frozen=True)
class MaskedAsNan:
    masked: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.masked.shape

    def __getitem__(self, index: Index) -> np.ndarray:
        part = self.masked[index]
        return np.where(np.ma.getmaskarray(part), np.nan, np.ma.getdata(part))


def plain_frames(frames: Any, fields: Sequence[Field], grid: Grid) -> tuple[np.ndarray, Any]:
    """The frames as (trajectory, time, channel, x, y, z), and the times of their labels."""
    if not isinstance(grid, Grid):
        raise ScaleSplitError("`grid` must be a Grid, such as Grid.uniform((64, 64, 64)).")
    if not isinstance(fields, Sequence) or not all(isinstance(f, Field) for f in fields):
        raise ScaleSplitError("`fields` must list Fields, such as [Field('velocity', 1)].")
    channels = channel_names(fields)
    for names in [field.name for field in fields], channels:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ScaleSplitError(f"Two fields or channels are named '{repeated[0]}'; rename one.")
    values = _numbers(frames, "frames", grid, channels)
    expected = (len(channels), *grid.shape)
    if values.ndim not in (5, 6) or values.shape[-4:] != expected or not values.size:
        raise ScaleSplitError(
            f"The frames are shaped {values.shape}; these fields and this grid need "
            f"([trajectory,] time, {', '.join(map(str, expected))})."
        )
    labels = getattr(frames, "coords", {})
    times = next((labels[name] for name in labels if axis_of(str(name)) == "t"), None)
    return values if values.ndim == 6 else values[None], times


def plain_times(times: Any, count: int, length: int) -> np.ndarray:
    """Dates and durations become seconds."""
    stamps = np.arange(length) if times is None else _numbers(times, "times", kinds="fiumM")
    if stamps.dtype.kind in "mM":
        origin = stamps.min() if stamps.dtype.kind == "M" else np.timedelta64(0, "s")
        stamps = (stamps - origin) / np.timedelta64(1, "s")
    stamps = np.ma.filled(stamps.astype(np.float64), np.nan)
    if stamps.shape not in ((length,), (count, length)) or not np.all(np.diff(stamps) > 0):
        raise ScaleSplitError(f"Give {length} increasing times, once or for each trajectory.")
    return stamps


def plain_solid(solid: Any, count: int, grid: Grid) -> np.ndarray:
    mask = _numbers(solid, "solid", grid)
    if mask.shape not in (grid.shape, (count, *grid.shape)) or "t" in _letters(solid):
        raise ScaleSplitError(
            f"`solid` is shaped {mask.shape}, and the grid {grid.shape}; give one mask, or one "
            "for each trajectory. Solids that move cannot be learned."
        )
    if np.ma.is_masked(mask) or np.isnan(mask).any():
        raise ScaleSplitError("`solid` has masked or NaN cells; make each cell true or false.")
    return np.asarray(mask)


def _letters(array: Any) -> list[str]:
    return [axis_of(str(name)) for name in getattr(array, "dims", ())]


def _numbers(
    given: Any,
    name: str,
    grid: Grid | None = None,
    channels: Sequence[str] = (),
    kinds: str = "fiub",
) -> np.ndarray:
    def convert(part: Any) -> np.ndarray:
        if isinstance(part, list | tuple) and part and not np.isscalar(part[0]):
            return np.ma.stack([convert(item) for item in part])
        if hasattr(part, "data_vars"):
            raise ValueError("it is an xarray Dataset, which to_dataarray('channel') makes one")
        if grid is not None and hasattr(part, "dims"):
            part = _by_labels(part, grid, channels)
        return part if np.ma.isMaskedArray(part) else np.asarray(part)

    try:
        values = convert(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ScaleSplitError(f"`{name}` cannot be read as an array: {error}.") from None
    if values.dtype.kind not in kinds:
        raise ScaleSplitError(f"`{name}` holds {values.dtype}; give an array of real numbers.")
    return values


def _by_labels(array: Any, grid: Grid, channels: Sequence[str]) -> Any:
    """Put the dimensions, the channels and the points of a DataArray in our order."""
    named = {axis_of(str(name)): name for name in array.dims}
    if set(AXES) & set(named):
        others = [name for name in array.dims if axis_of(str(name)) == "?"]
        free = [letter for letter in ("ntcxyz" if channels else "nxyz") if letter not in named]
        named |= dict(zip(reversed(free), reversed(others), strict=False))
        array = array.transpose(*(named[letter] for letter in "ntcxyz" if letter in named))
    for axis, points in zip(AXES, map(np.array, grid.coordinates), strict=True):
        if named.get(axis) in array.coords and array.sizes[named[axis]] == len(points) > 1:
            own = array[named[axis]].to_numpy()
            if own[0] > own[-1]:
                array, own = array.isel({named[axis]: slice(None, None, -1)}), own[::-1]
            tolerance = 0.1 * np.diff(points).min()
            if not np.allclose(own - own[0], points - points[0], rtol=0, atol=tolerance):
                raise ValueError(f"its {axis} coordinates are not those of the grid")
    if channels and array.ndim >= 4 and array[array.dims[-4]].dtype.kind in "UO":
        labels = tuple(map(str, array[array.dims[-4]].to_numpy()))
        if (order := _channel_order(labels, channels)) != list(range(len(labels))):
            array = array.isel({array.dims[-4]: order})
    return array


def _channel_order(labels: tuple[str, ...], channels: Sequence[str]) -> list[int]:
    """Labels may be the channels' names, or those that a file would give them: u, v, w."""
    found = find_fields([Variable("", np.empty(len(labels)), "c", channels=labels)], {})
    positions = {
        channel: position
        for field, sources in found.items()
        for channel, (_, position) in zip(field.channels, sources, strict=True)
    } | {label: position for position, label in enumerate(labels)}
    order = [positions.get(channel) for channel in channels]
    spare = [position for position in range(len(labels)) if position not in order]
    if len(labels) != len(channels) or len(spare) > 1:
        raise ValueError(f"its channels are {', '.join(labels)}, and not {', '.join(channels)}")
    return [spare[0] if position is None else position for position in order]
