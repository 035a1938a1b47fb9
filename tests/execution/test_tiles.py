import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy_flows import dataset, drifting
from toy_models import untrained

from scalesplit.execution.workspace import Workspace

FOLDED = {"kind": "local", "width": 8, "depth": 2, "fold": 2}


@given(
    shape=st.tuples(*[st.integers(3, 11)] * 3),
    periodic=st.tuples(*[st.booleans()] * 3),
    extra=st.sampled_from([{}, {"sweep": 2, "swept_blocks": (0, 1)}]),
    cells=st.integers(30, 400),
)
def test_a_folded_child_gives_the_same_field_on_any_tiles(shape, periodic, extra, cells):
    frames = drifting(shape, range(2)) / 4
    child = {"network": FOLDED | extra, "positions": "distance"}
    parent = {"network": FOLDED | {"kind": "hybrid"}}
    model = untrained(dataset(frames, periodic), coarse=3, child=child, parent=parent)
    whole = model(torch.tensor(frames[0])).detach().numpy()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Workspace, "tile_cells", lambda *_: cells)
        patch.setattr("scalesplit.memory.Budget.block_cells", lambda *_: 3 * cells)
        np.testing.assert_allclose(model.predict(frames[0]), whole, atol=1e-4 * np.abs(whole).max())
