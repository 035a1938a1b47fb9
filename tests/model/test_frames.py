import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from scalesplit.grid.grid import Grid
from scalesplit.grid.patches import Patches
from scalesplit.grid.regions import whole
from scalesplit.grid.resampling import coarsen_grid, interpolation_matrices
from scalesplit.model.frames import HeldFrames, Interpolated

shapes = st.tuples(*[st.integers(3, 9)] * 3)
periodicities = st.tuples(*[st.booleans()] * 3)


@given(shapes, periodicities, st.integers(0, 11), st.booleans())
def test_patches_equal_crops_of_the_padded_field(shape, periodic, halo, gathered):
    generator = np.random.default_rng(0)
    grid, values = Grid.uniform(shape, periodic=periodic), torch.randn(3, 2, *shape)
    patches, rows = Patches.random(grid, (3, 2, 3), 4, generator), generator.integers(3, size=4)
    padded = values.numpy()
    for axis, wraps in enumerate(periodic, start=2):
        widths = [(halo, halo + 3) if other == axis else (0, 0) for other in range(5)]
        padded = np.pad(padded, widths, "wrap" if wraps else "edge")
    grown = patches.grown(halo)
    cut = HeldFrames(values.requires_grad_(gathered), grid).cut(rows, grown).detach()
    for row, corner, patch in zip(rows, patches.corners, cut, strict=True):
        box = (slice(start, start + size) for start, size in zip(corner, grown.shape, strict=True))
        np.testing.assert_array_equal(patch, padded[row, :, *box])


@given(periodicities)
def test_a_patch_of_the_condition_is_a_crop_of_the_interpolated_field(periodic):
    grid, coarse = Grid.uniform((9, 12, 7), periodic=periodic), torch.randn(2, 3, 4, 5, 3)
    matrices = [torch.tensor(matrix).float() for matrix in interpolation_matrices(grid, (4, 5, 3))]
    full = torch.einsum("rcijk,xi,yj,zk->rcxyz", coarse, *matrices)
    held = HeldFrames(coarse, coarsen_grid(grid, (4, 5, 3)))
    lazy = Interpolated(held, grid, torch.device("cpu"))
    patches = Patches.random(grid, (4, 4, 4), 3, np.random.default_rng(1)).grown(2)
    rows = np.array([1, 0, 1])
    torch.testing.assert_close(lazy.cut(rows, patches), HeldFrames(full, grid).cut(rows, patches))
    torch.testing.assert_close(lazy.read(1, whole(grid.shape)), full[1])
