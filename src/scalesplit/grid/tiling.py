"""Covering a region with patches, and assembling their predictions (the paper's equation 4)."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.grid.grid import Grid, Shape
from scalesplit.grid.patches import Patches
from scalesplit.grid.regions import Region, blocks, extent


@dataclass(frozen=True)
class Placement:
    """A patch along one axis: its start, its weights, and which of its cells land where."""

    start: int
    weights: np.ndarray
    pieces: list[tuple[slice, slice]]


def patch_starts(size: int, patch: int, overlap: float, periodic: bool) -> list[int]:
    """Nearly even starts whose mean overlap is closest to the one asked for."""
    if patch >= size:
        return [0]
    span = size if periodic else size - patch
    gaps = max(round(span / (patch * (1 - overlap))), math.ceil(span / patch))
    gaps = min(gaps, span)
    return [index * span // gaps for index in range(gaps if periodic else gaps + 1)]


def hann_layout(grid: Grid, patch: Shape, overlap: float, region: Region) -> list[list[Placement]]:
    """Those of the grid's overlapping patches that touch `region`, with weights that sum to one."""
    layout = []
    for size, length, periodic, span in zip(grid.shape, patch, grid.periodic, region, strict=True):
        starts = patch_starts(size, length, overlap, periodic)
        cells = (np.array(starts)[:, None] + np.arange(length)) % size
        window = np.broadcast_to(np.hanning(length + 2)[1:-1], cells.shape)
        # The windows are separable, so each axis is normalized alone, in float64.
        weights = window / np.bincount(cells.ravel(), window.ravel())[cells]
        placements = [
            Placement(start, weight, _pieces([start, start - size], length, span))
            for start, weight in zip(starts, weights, strict=True)
        ]
        layout.append([placement for placement in placements if placement.pieces])
    return layout


def abutting_layout(region: Region, max_cells: int, fold: int = 1) -> list[list[Placement]]:
    """Equal tiles side by side, for a network whose output does not depend on where tiles end.

    They start and end at multiples of `fold`, so every tiling folds the same cells together.
    """
    starts = [span.start - span.start % fold for span in region]
    x, y, z = (-((start - span.stop) // fold) for start, span in zip(starts, region, strict=True))
    tiles = blocks((x, y, z), max_cells // fold**3)
    sides = (fold * np.max([extent(tile) for tile in tiles], axis=0)).tolist()
    return [
        [
            Placement(start, np.ones(side), _pieces([start], side, span))
            for start in range(first, span.stop, side)
        ]
        for first, side, span in zip(starts, sides, region, strict=True)
    ]


def assemble(
    predict: Callable[[Patches], Float[Tensor, "_patch channel _x _y _z"]],
    layout: Sequence[Sequence[Placement]],
    shape: Shape,
    max_cells: int,
    share: slice = slice(None),
) -> Float[Tensor, "channel x y z"] | None:
    """The weighted sum of a share of the tiles, `max_cells` at a time; None for an empty share."""
    tiles = list(itertools.product(*layout))[share]
    if not tiles:
        return None
    size_x, size_y, size_z = (len(placement.weights) for placement in tiles[0])
    batches = math.ceil(len(tiles) / max(max_cells // (size_x * size_y * size_z), 1))
    # Equal batches reuse one compiled kernel.
    batch, total = math.ceil(len(tiles) / batches), None
    blended = any((placement.weights != 1).any() for axis in layout for placement in axis)
    for first in range(0, len(tiles), batch):
        group = tiles[first : first + batch]
        corners = np.array([[placement.start for placement in tile] for tile in group])
        predicted = predict(Patches(corners, (size_x, size_y, size_z)))
        if blended:
            predicted = predicted * _window(group, predicted)
        elif math.prod(map(len, layout)) == 1 and predicted.shape[2:] == shape:
            return predicted[0]
        total = predicted.new_zeros(predicted.shape[1], *shape) if total is None else total
        for tile, values in zip(group, predicted.unbind(), strict=True):
            for pieces in itertools.product(*(placement.pieces for placement in tile)):
                source, destination = zip(*pieces, strict=True)
                total[:, *destination].add_(values[:, *source])
    return total


def _window(tiles: Sequence[Sequence[Placement]], like: Tensor) -> Tensor:
    x, y, z = (
        torch.tensor(np.stack([placement.weights for placement in axis]), dtype=like.dtype).to(
            like.device, non_blocking=True
        )
        for axis in zip(*tiles, strict=True)
    )
    return x[:, None, :, None, None] * y[:, None, None, :, None] * z[:, None, None, None, :]


def _pieces(starts: Sequence[int], length: int, span: slice) -> list[tuple[slice, slice]]:
    bounds = [(start, max(start, span.start), min(start + length, span.stop)) for start in starts]
    return [
        (slice(low - start, high - start), slice(low - span.start, high - span.start))
        for start, low, high in bounds
        if low < high
    ]
