import numpy as np
import pytest
import torch

from scalesplit.grid.grid import Grid
from scalesplit.grid.symmetry import IDENTITY, grid_symmetries

CUBE = Grid.uniform((5, 5, 5))


def with_gradients(scalar):
    """A scalar, its gradient and its Hessian, by periodic central differences."""

    def gradient(values):
        parts = [values.roll(-1, axis) - values.roll(1, axis) for axis in (2, 3, 4)]
        return torch.stack(parts, 2).flatten(1, 2)

    return torch.cat([scalar, gradient(scalar), gradient(gradient(scalar))], 1)


def test_vectors_and_tensors_turn_like_derivatives():
    scalar = torch.randn(2, 1, 5, 5, 5)
    turned = set()
    for symmetry in grid_symmetries(CUBE):
        actual = symmetry.turn(with_gradients(scalar), (0, 1, 2))
        torch.testing.assert_close(actual, with_gradients(symmetry.turn(scalar, (0,))))
        turned.add(actual.numpy().tobytes())
    assert len(turned) == 48


@pytest.mark.parametrize(
    ("grid", "count"),
    [
        (Grid.uniform((5, 5, 7)), 16),
        (Grid.uniform((5, 6, 7)), 8),
        (Grid.uniform((5, 5, 5), spacing=(1, 1, 2)), 16),
        (Grid.uniform((5, 5, 5), periodic=(True, True, False)), 8),
        (Grid.uniform((5, 5, 5), periodic=(False, False, False)), 1),
        (Grid(((0, 1, 2), (0, 1, 2), (0, 1, 3)), (True, True, True)), 8),
    ],
)
def test_only_symmetries_of_the_grid_are_offered(grid, count):
    symmetries = grid_symmetries(grid)
    assert len(symmetries) == count
    assert symmetries[0] == IDENTITY


def test_composition_is_the_product_of_the_matrices():
    symmetries = grid_symmetries(Grid.uniform((4, 4, 4)))
    for first in symmetries:
        for second in symmetries:
            np.testing.assert_array_equal(second.after(first).matrix, second.matrix @ first.matrix)
