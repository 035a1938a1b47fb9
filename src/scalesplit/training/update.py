"""One gradient update; on CUDA, one graph launch."""

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from scalesplit.execution import ranks
from scalesplit.hardware import compilation
from scalesplit.model.operator import Operator
from scalesplit.training.losses import loss
from scalesplit.training.optimizers.optimizer import Optimizer
from scalesplit.training.sampler import Example

# Libraries choose kernels and allocate on their first calls, which a graph cannot record.
UPDATES_BEFORE_CAPTURE = 2


class Update:
    """`weight` is this rank's share of the batch."""

    def __init__(
        self, operator: Operator, optimizer: Optimizer, compiled: bool, weight: float = 1.0
    ) -> None:
        self.operator, self.optimizer, self.compiled = operator, optimizer, compiled
        self.weight = weight
        self.calls = 0
        self.recording: tuple[torch.cuda.CUDAGraph, Example, Tensor] | None = None
        # Exchanges between ranks stay out of graphs.
        graphed = operator.device.type == "cuda" and ranks.count() == 1
        self.stream = torch.cuda.Stream(operator.device) if graphed else None

    def __call__(self, example: Example, learning_rate: float) -> Tensor:
        """Returns the loss, without waiting for the device."""
        self.optimizer.rate.fill_(learning_rate)
        self.calls += 1
        # A Parent in joint training runs outside the update, where a graph would miss it.
        if self.stream is None or not self.optimizer.early:
            return self._run(example)
        with torch.cuda.device(self.operator.device):
            if self.calls <= UPDATES_BEFORE_CAPTURE:
                self.stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.stream):
                    value = self._run(example)
                self.stream.synchronize()
                return value
            graph, slots, value = self.recording = self.recording or self._record(example)
            for slot, tensor in zip(tree_leaves(slots), tree_leaves(example), strict=True):
                if isinstance(tensor, Tensor):
                    slot.copy_(tensor)
            graph.replay()
            return value

    def _record(self, example: Example) -> tuple[torch.cuda.CUDAGraph, Example, Tensor]:
        slots = tree_map_only(Tensor, torch.clone, example)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
            value = self._run(slots)
        return graph, slots, value

    def _run(self, example: Example) -> Tensor:
        if self.compiled:
            # Symmetries leave tensors in many memory orders, and each would be compiled anew.
            example = tree_map_only(Tensor, _standard_order, example)
        with compilation(self.compiled), torch.enable_grad():
            output = self.operator(example.inputs)
            value = self.weight * loss(self.optimizer.stage.loss, self.operator, output, *example)
            value.backward()
        self.optimizer.step()
        return value.detach()


def _standard_order(tensor: Tensor) -> Tensor:
    return tensor.contiguous().flatten().view(tensor.shape)
