import numpy as np
import pytest
import torch
from jaxtyping import TypeCheckError

from scalesplit import Grid
from scalesplit.model.frames import HeldFrames


def test_a_wrong_shape_is_caught():
    for wrong in (torch.zeros(1, 4, 4, 4), np.zeros((1, 1, 4, 4, 4))):
        with pytest.raises(TypeCheckError):
            HeldFrames(wrong, Grid.uniform(4))
