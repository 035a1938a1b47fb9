"""The caller's arrays, tensors and labelled arrays as tensors, and results in the same form."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from scalesplit.errors import ScaleSplitError
from scalesplit.execution.stores import numpy_dtype
from scalesplit.grid.grid import AXES, SPACING_TOLERANCE, Grid

if TYPE_CHECKING:
    import xarray

# Gives a result, with a leading axis of members if it has one more, the form of the input.
Restore = Callable[[Tensor], Any]


def as_tensor(
    given: Any,
    channels: tuple[str, ...],
    grid: Grid,
    dtype: torch.dtype,
    name: str,
    like: Any = None,
) -> tuple[Tensor, Restore]:
    """As (..., channel, x, y, z). Labelled batch axes take the order that they have in `like`."""
    if is_labelled(given):
        values, relabel = _by_labels(given, channels, grid, name, like)
        tensor, _ = as_tensor(values, channels, grid, dtype, name)
        return tensor, lambda result: relabel(result.numpy(force=True))
    if isinstance(given, Tensor):
        tensor = given.to(dtype)
    elif np.ma.is_masked(given):
        raise ScaleSplitError(f"{name} has masked cells; fill them with the values in solids.")
    else:
        try:
            tensor = torch.from_numpy(np.require(given, numpy_dtype(dtype), ["C", "W", "E"]))
        except (TypeError, ValueError):
            raise ScaleSplitError(f"{name} must be an array of numbers.") from None
    if tensor.shape[-4:] != (expected := (len(channels), *grid.shape)):
        other_extent = tensor.shape[-4:-3] == expected[:1]
        raise ScaleSplitError(
            f"Expected shape {expected}, that is ({', '.join(channels)}) by x, y, z, but "
            f"{name[0].lower()}{name[1:]} has {tuple(tensor.shape)}."
            + " For another extent, use model.on(grid)."
            * other_extent
        )
    if isinstance(given, Tensor):
        return tensor, lambda result: result.to(given.device)
    return tensor, lambda result: result.numpy(force=True)


def is_labelled(given: Any) -> bool:
    # Whoever holds a labelled array has imported xarray, which takes a second.
    module = sys.modules.get("xarray")
    return module is not None and isinstance(given, module.DataArray)


def _by_labels(
    array: "xarray.DataArray", channels: tuple[str, ...], grid: Grid, name: str, like: Any
) -> tuple[np.ndarray, Callable[[np.ndarray], "xarray.DataArray"]]:
    """The values in the model's order, and a function that labels results as `array` is."""
    original = array
    named = [d for d in array.dims if d in array.coords and set(array[d].values) & set(channels)]
    along = next(iter(named), "channel")
    if len(channels) == 1 and along not in array.dims:
        array = array.expand_dims(along)
    if not {along, *AXES} <= set(array.dims):
        raise ScaleSplitError(
            f"{name} has the dimensions {array.dims}; it needs x, y, z and channel."
        )
    if along in array.coords:
        labels = list(map(str, array[along].values))
        if sorted(labels) != sorted(channels):
            raise ScaleSplitError(
                f"{name} has the channels {labels}, but the model has {channels}."
            )
        array = array.sel({along: list(channels)})
    for axis, dimension in enumerate(AXES):
        if dimension in array.coords and array.sizes[dimension] == grid.shape[axis]:
            array = array.sortby(dimension)
            steps = np.diff(array[dimension].values.astype(float)), np.diff(grid.coordinates[axis])
            # Coordinates kept in float32 are only so exact.
            rounding = 2 * np.spacing(np.abs(array[dimension].values).max())
            if not np.allclose(*steps, rtol=2 * SPACING_TOLERANCE, atol=rounding):
                raise ScaleSplitError(
                    f"{name} has other cells along {dimension} (mean {steps[0].mean():.4g}) than "
                    f"the model (mean {steps[1].mean():.4g})."
                )
    first = [d for d in like.dims if d in array.dims] if is_labelled(like) else []
    array = array.transpose(*(d for d in first if d not in (along, *AXES)), ..., along, *AXES)

    def relabel(values: np.ndarray) -> "xarray.DataArray":
        members = {"member": np.arange(len(values))} if values.ndim > array.ndim else {}
        result = array.expand_dims(members).copy(data=values)
        result = result if along in original.dims else result.squeeze(along)
        order = {d: original[d].values for d in (along, *AXES) if d in original.indexes}
        return result.sel(order).transpose(..., *original.dims)

    return array.values, relabel
