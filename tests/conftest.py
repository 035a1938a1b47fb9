import jaxtyping
import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def unchecked_shapes_when_compiled(request, monkeypatch):
    """The compiler cannot trace the checks."""
    if "compiled" in request.node.name or request.node.get_closest_marker("cuda"):
        monkeypatch.setattr(jaxtyping.config, "jaxtyping_disable", True)
