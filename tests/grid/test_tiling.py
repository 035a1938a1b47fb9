import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import plain
from scalesplit.grid.grid import Grid
from scalesplit.grid.regions import blocks, extent, whole
from scalesplit.grid.tiling import abutting_layout, assemble, hann_layout, patch_starts
from scalesplit.model.frames import HeldFrames

shapes = st.tuples(*[st.integers(2, 13)] * 3)
periodicities = st.tuples(*[st.booleans()] * 3)


def assembled(field, grid, layout, region, change=lambda values: values):
    frames = HeldFrames(field[None], grid)
    return assemble(
        lambda at: change(frames.cut(np.zeros(len(at), int), at)), layout, extent(region), 2000
    )


@given(shapes, periodicities, st.integers(3, 9), st.floats(0, 0.6), st.integers(200, 3000))
def test_exact_patches_assemble_to_the_exact_field(shape, periodic, patch, overlap, cells):
    grid = Grid.uniform(shape, periodic=periodic)
    field = torch.rand(2, *shape, generator=torch.Generator().manual_seed(0)) + 1
    for region in blocks(shape, cells):
        for layout in (
            hann_layout(grid, tuple(min(patch, n) for n in shape), overlap, region),
            abutting_layout(region, patch**3),
            abutting_layout(region, patch**3, fold=2),
        ):
            torch.testing.assert_close(assembled(field, grid, layout, region), field[:, *region])


def test_blending_matches_the_plain_assembly():
    grid, field = Grid.uniform((20, 20, 20)), torch.randn(2, 20, 20, 20)

    def change(values):
        return values.cumsum(2) * values.mean((2, 3, 4), keepdim=True)

    layout = hann_layout(grid, (8, 8, 8), 0.37, whole(grid.shape))
    torch.testing.assert_close(
        assembled(field, grid, layout, whole(grid.shape), change),
        plain.assemble(change, [field], 8, 4, batch=16),
    )


@pytest.mark.parametrize(
    ("size", "patch", "overlap", "count"),
    [(64, 16, 0.33, 6), (256, 16, 0.27, 22), (64, 32, 0.33, 3), (64, 16, 0, 4), (64, 16, 0.5, 8)],
)
def test_patch_counts_are_the_papers(size, patch, overlap, count):
    assert len(patch_starts(size, patch, overlap, periodic=True)) == count


def test_the_last_patch_of_a_bounded_axis_ends_at_the_face():
    starts = patch_starts(150, 16, 0.27, periodic=False)
    assert (starts[0], starts[-1]) == (0, 134)
