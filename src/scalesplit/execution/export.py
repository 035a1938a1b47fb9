"""One whole step, physical units in and out, as an ONNX file that has been run and compared."""

import contextlib
import copy
import io
import logging
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from scalesplit.data.fields import channel_names
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.storage import as_model
from scalesplit.execution.surrogate import Surrogate
from scalesplit.files import refuse_existing, staged, user_path
from scalesplit.grid.regions import whole
from scalesplit.grid.tiling import hann_layout
from scalesplit.memory import GIB

# The first that samples 3D grids.
OPSET = 20
# The difference allowed between the two runtimes, as a share of the predicted change.
TOLERANCE = 1e-3
# One protocol buffer holds the graph and its constants, and every patch adds nodes to the graph.
MOST_BYTES = 1.9 * GIB
MOST_PATCHES = 1000
MOST_CELLS = 320**3


class _WithoutIdleCasts(TorchFunctionMode):
    """Casts that change nothing are a quarter of a step's operations, all slow to export."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if function is Tensor.to or function is Tensor.float:
            values, *wanted = arguments
            if not keywords and (wanted or [torch.float32]) in ([values.dtype], [values.device]):
                return values
        return function(*arguments, **keywords or {})


class _Step(nn.Module):
    def __init__(self, model: Surrogate) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        given: dict[str, Any] = {"static": inputs.get("static")}
        if "forcing" in inputs:
            given["forcing"] = inputs["forcing"], inputs["next_forcing"]
        if "parameters" in inputs:
            names = self.model.problem.varied
            given["parameters"] = dict(zip(names, inputs["parameters"].unbind(), strict=True))
        with _WithoutIdleCasts():
            return self.model(inputs["state"], extrapolate=True, **given)


def export(model: Surrogate | str | Path, out: str | Path, *, overwrite: bool = False) -> float:
    """Write the float32 step from `state` to `next_state`, both (channel, x, y, z).

    A model that learned from several geometries has a second input, `static`. Returns how far ONNX
    Runtime's result lies from PyTorch's, as a share of the predicted change.
    """
    out, model = user_path(out), as_model(model)
    if out.suffix.lower() != ".onnx":
        raise ScaleSplitError(f"{out} must end in .onnx.")
    refuse_existing(out, overwrite=overwrite)
    _require_exportable(model)
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError:
        raise ScaleSplitError("Export needs ONNX: pip install '.[onnx]' in the clone.") from None
    model = copy.deepcopy(model).cpu().use_precision("float32")
    if model.load_static is not None:
        static = model.load_static().cpu()
        model.load_static = lambda: static
    traced, probe = _example(model, seed=0), _example(model, seed=1)
    step = _Step(model).eval()
    with staged(out) as partial:
        with _quiet():
            program = torch.onnx.export(
                step,
                kwargs={"inputs": traced},
                input_names=list(traced),
                output_names=["next_state"],
                opset_version=OPSET,
                verbose=False,
                optimize=False,
            )
            assert program is not None
            _simplify(program)
        _describe(program, model)
        partial.write_bytes(program.model_proto.SerializeToString())
        session = onnxruntime.InferenceSession(partial, providers=["CPUExecutionProvider"])
        (actual,) = session.run(None, {name: values.numpy() for name, values in probe.items()})
        with torch.no_grad():
            difference = _difference(actual, step(probe).numpy(), probe["state"].numpy())
        if not difference <= TOLERANCE:
            raise ScaleSplitError(
                f"ONNX Runtime's result is off by {difference:.2g} of the change; nothing written."
            )
    return difference


def _require_exportable(model: Surrogate) -> None:
    if not all(part.network.exportable for part in model.operators):
        raise ScaleSplitError("Export takes the default and the paper's recipes, not a baseline.")
    patches = sum(
        math.prod(map(len, hann_layout(grid, part.patch, part.settings.overlap, whole(grid.shape))))
        for part in model.operators
        for grid in [part.grid]
        if not part.network.halo
    )
    for what, amount, limit in (
        ("cells", math.prod(model.grid.shape), MOST_CELLS),
        ("blended patches", patches, MOST_PATCHES),
        ("bytes of weights", sum(weights.nbytes for weights in model.parameters()), MOST_BYTES),
    ):
        if amount > limit:
            raise ScaleSplitError(f"Export takes at most {limit:,.0f} {what}, not {amount:,}.")


def _example(model: Surrogate, seed: int) -> dict[str, Tensor]:
    """Noise with the training data's means and spreads."""
    generator = torch.Generator().manual_seed(seed)
    normalization = model.operators[-1].normalization
    scalings = {"state": normalization.state}
    if model.problem.static_channels and model.load_static is None:
        scalings["static"] = normalization.static
    if model.problem.forcing:
        scalings |= dict.fromkeys(("forcing", "next_forcing"), normalization.forcing)
    middles = [sum(span) / 2 for span in model.problem.varied.values()]
    parameters = {"parameters": torch.tensor(middles)} if middles else {}
    return parameters | {
        name: scaling.inverse(
            torch.randn(len(scaling.mean), *model.grid.shape, generator=generator)
        )
        for name, scaling in scalings.items()
    }


def _difference(actual: np.ndarray, expected: np.ndarray, state: np.ndarray) -> float:
    """The worst channel's. Rounding of the state itself is no fault of either runtime."""

    def size(values: np.ndarray) -> np.ndarray:
        return np.linalg.norm(values.reshape(len(values), -1).astype(np.float64), axis=1)

    scale = size(expected - state) + np.finfo(np.float32).eps / TOLERANCE * size(expected)
    return float(np.max(size(actual - expected) / np.maximum(scale, np.finfo(float).tiny)))


def _simplify(program: torch.onnx.ONNXProgram) -> None:
    """The exporter's own passes take several times as long, and runtimes repeat them anyway."""
    from onnxscript import optimizer, rewriter
    from onnxscript.rewriter.rules.common import remove_optional_bias_from_conv_rule

    optimizer.inline(program.model)
    optimizer.fold_constants(program.model, onnx_shape_inference=True)
    # The exporter gives a 3D convolution without a bias one of the wrong shape.
    rewriter.rewrite(program.model, [remove_optional_bias_from_conv_rule])
    optimizer.remove_unused_nodes(program.model)


def _describe(program: torch.onnx.ONNXProgram, model: Surrogate) -> None:
    """Say what the arrays hold, and drop the stack traces, which name the user's folders."""
    graph = program.model.graph
    graph.metadata_props.clear()
    for node in graph.all_nodes():
        node.metadata_props.clear()
    program.model.metadata_props.update(
        channels=",".join(model.channels),
        static_channels=",".join(model.problem.static_channels),
        forcing_channels=",".join(channel_names(model.problem.forcing)),
        parameters=",".join(model.problem.varied),
        interval=repr(model.interval),
    )


def _quiet() -> contextlib.ExitStack:
    """The exporter reports on its own internals; the comparison is what counts."""
    stack = contextlib.ExitStack()
    stack.enter_context(warnings.catch_warnings(action="ignore"))
    stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
    stack.callback(logging.disable, logging.root.manager.disable)
    logging.disable(logging.WARNING)
    return stack
