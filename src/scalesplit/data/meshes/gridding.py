"""The grid on which a mesh's values are read, and the map from the mesh to that grid."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Float, Int

from scalesplit.data.fields import SOLID
from scalesplit.data.meshes.cells import Cells
from scalesplit.data.meshes.scratch import Scratch
from scalesplit.data.meshes.survey import Survey
from scalesplit.data.meshes.weights import Weights
from scalesplit.data.options import ReadOptions
from scalesplit.data.readers.contents import Variable
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES, SPACING_TOLERANCE
from scalesplit.memory import stated_budget

# Peak bytes while weights are computed, measured on snappyHexMesh's meshes.
_BYTES_PER_GRID_CELL = 80
_BYTES_PER_MESH_CELL = 200


@dataclass(frozen=True, eq=False)
class Gridding:
    coordinates: tuple[np.ndarray, ...]
    solid: Bool[np.ndarray, "x y z"]
    # Whether the grid reaches from one end of the mesh to the other, along each axis.
    spans: tuple[bool, ...]
    # The number of the value in each grid cell, where the mesh is rectilinear.
    numbers: Int[np.ndarray, "x y z"] | None = None
    weights: Sequence[Weights] = ()
    notes: list[str] = field(default_factory=list)
    # Where the fields on this grid are kept.
    scratch: Scratch = field(default_factory=Scratch)

    def solids(self) -> list[Variable]:
        return [Variable(SOLID, self.solid, "xyz", static=True)] if self.solid.any() else []

    def apply(
        self, values: Float[np.ndarray, "value component"], dtype: np.dtype
    ) -> Float[np.ndarray, "component x y z"]:
        """Solids hold zero."""
        gridded = np.zeros((values.shape[1], *self.solid.shape), dtype)
        fluid = ~self.solid
        # A diverged frame is named later, by the checks of every format.
        with np.errstate(over="ignore", invalid="ignore"):
            for component, column in zip(gridded, values.T, strict=True):
                column = np.ascontiguousarray(column, dtype)
                if self.numbers is not None:
                    np.copyto(component, column[self.numbers], where=fluid)
                else:
                    component[fluid] = np.concatenate([part.apply(column) for part in self.weights])
        return gridded


def find_gridding(
    name: object,
    survey: Survey,
    parts: Callable[[], Iterable[Cells]],
    options: ReadOptions,
    on_points: bool = False,
) -> Gridding:
    """`--spacing` resamples any mesh; without it, only a rectilinear one is read."""
    box = survey.bounds if options.box is None else np.array(options.box)
    if options.spacing is not None:
        gridding = _resampled(name, survey, parts, np.array(options.spacing), box, on_points)
    elif survey.lattice is not None:
        gridding = _exact(name, survey, None if options.box is None else box, on_points)
    else:
        raise ScaleSplitError(
            f"The mesh of {name} is not rectilinear, so it must be resampled onto a grid; add "
            f"{survey.proposal()}, or a smaller box with a finer spacing."
        )
    if gridding.solid.all():
        raise ScaleSplitError(f"No cell of {name} lies in that --box; try {survey.proposal()}.")
    return gridding


def _exact(name: object, survey: Survey, box: np.ndarray | None, on_points: bool) -> Gridding:
    assert survey.lattice is not None
    planes, numbers = survey.lattice
    lines = [line if on_points else (line[1:] + line[:-1]) / 2 for line in planes]
    shape = numbers.shape
    if box is not None:
        kept = [
            (line >= low) & (line <= high) for line, (low, high) in zip(lines, box, strict=True)
        ]
        lines = [line[inside] for line, inside in zip(lines, kept, strict=True)]
        numbers = numbers[np.ix_(*kept)]
        _require_volume(name, survey, numbers.shape)
    spans = tuple(np.equal(shape, numbers.shape).tolist())
    return Gridding(tuple(lines), numbers < 0, spans, numbers)


def _resampled(
    name: object,
    survey: Survey,
    parts: Callable[[], Iterable[Cells]],
    spacing: np.ndarray,
    box: np.ndarray,
    on_points: bool,
) -> Gridding:
    from scalesplit.data.meshes.resampling import resampling_weights

    # Grid cells count from the box's low corner; those beyond the mesh would pass for solids.
    low, high = (survey.bounds - box[:, :1]).T / spacing
    first = np.maximum(np.ceil(low - 0.5), 0)
    stop = np.floor(np.minimum(np.ptp(box, axis=1) / spacing, high + 0.48) + SPACING_TOLERANCE)
    shape = [int(count) for count in stop - first]
    _require_volume(name, survey, shape)
    size = " × ".join(map(str, shape))
    stated_budget().require(
        _BYTES_PER_GRID_CELL * math.prod(shape) + _BYTES_PER_MESH_CELL * survey.count,
        f"Resampling {name} onto {size} cells",
    )
    lines = tuple(
        box[axis, 0] + spacing[axis] * (np.arange(first[axis], stop[axis]) + 0.5)
        for axis in range(3)
    )
    solid, weights = resampling_weights(parts(), lines, spacing, on_points)
    spans = np.abs(shape - (high - low)) < 2 * SPACING_TOLERANCE
    ends = box[:, :1] + spacing[:, None] * np.stack([first, stop], axis=1)
    covered = ",".join(f"{start:.7g}:{end:.7g}" for start, end in ends)
    note = f"The mesh's {survey.count:,} cells are resampled onto {size}, over {covered}."
    return Gridding(lines, solid, tuple(spans.tolist()), weights=weights, notes=[note])


def _require_volume(name: object, survey: Survey, shape: Sequence[int]) -> None:
    if min(shape) < 2:
        raise ScaleSplitError(
            f"--spacing and --box leave fewer than two cells of {name} along "
            f"{AXES[int(np.argmin(shape))]}; try {survey.proposal()}."
        )
