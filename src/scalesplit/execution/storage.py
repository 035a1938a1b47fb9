"""A trained model on disk: JSON and safetensors, never a pickle."""

import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, get_args

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from scalesplit.errors import ScaleSplitError
from scalesplit.execution.limits import Limits, interval_mismatch
from scalesplit.execution.matching import require_same_cells
from scalesplit.execution.surrogate import Surrogate
from scalesplit.files import staged, user_path
from scalesplit.grid.regions import Region, blocks
from scalesplit.hardware import Precision, choose_device
from scalesplit.model.frames import Frames
from scalesplit.model.specification import Specification
from scalesplit.settings import Settings, first_problem

FORMAT_VERSION = 3
SPECIFICATION_FILE = "model.json"
WEIGHTS_FILE = "model.safetensors"
# Static inputs are stored in pieces of this many cells, so that saving never holds them whole.
STATIC_PIECE = 2**23

Stored = TypeVar("Stored", bound=Settings)


def write_json(path: Path, settings: Settings) -> None:
    content = {"format_version": FORMAT_VERSION, **settings.model_dump(mode="json")}
    with staged(path) as partial:
        partial.write_text(json.dumps(content, indent=1), encoding="utf-8")


def read_json(path: Path, kind: type[Stored]) -> Stored:
    with reading(path):
        content = dict(json.loads(path.read_bytes()))
        if (version := content.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise ScaleSplitError(f"{path} has format version {version}; upgrade scalesplit.")
        return kind.model_validate(content)


def write_tensors(path: Path, tensors: dict[str, Tensor], **metadata: str) -> None:
    with staged(path) as partial:
        # safetensors makes files that only their owner can read; runs get shared.
        partial.touch()
        mode = partial.stat().st_mode
        try:
            save_file(
                {name: value.contiguous() for name, value in tensors.items()}, partial, metadata
            )
        except SafetensorError as error:
            raise ScaleSplitError(f"Could not write {path}: {error}") from None
        partial.chmod(mode)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever is wrong with the contents of a stored file as one line."""
    try:
        yield
    except ScaleSplitError:
        raise
    except ValidationError as error:
        unknown = "there is no network" in (problem := first_problem(error))
        raise ScaleSplitError(
            f"{path} {'needs more' if unknown else 'is damaged'} ({problem})."
        ) from None
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise ScaleSplitError(f"{path} is damaged ({str(error).splitlines()[0]}).") from None


def save(model: Surrogate, folder: Path, static: Frames | None = None) -> None:
    """Write a model, and the static inputs that `predict` is to assume."""
    if static is not None:
        for path, region in _static_pieces(model, folder):
            write_tensors(path, {"static": static.read(0, region)})
    write_tensors(folder / WEIGHTS_FILE, model.state_dict())
    # Last, because it marks the model as complete.
    write_json(folder / SPECIFICATION_FILE, model.specification)


def load(
    run: str | Path,
    *,
    parent: str | Path | None = None,
    device: str | torch.device = "auto",
    precision: Precision = "float32",
) -> Surrogate:
    """Open a finished run, optionally with the Parent of the run `parent` swapped in.

    It predicts in float32 unless "bfloat16" is asked for, which is faster but rounds small
    differences between states away.
    """
    if precision not in get_args(Precision):
        raise ScaleSplitError(f"precision must be float32 or bfloat16, not {precision!r}.")
    if not isinstance(run, str | Path):
        raise ScaleSplitError(f"Expected a model or a run's folder, not {type(run).__name__}.")
    folder = user_path(run).absolute()
    if not (folder / SPECIFICATION_FILE).is_file():
        remedy = "repeat its `train` command to finish it" if folder.is_dir() else "no such folder"
        raise ScaleSplitError(f"{run} is not a finished run: {remedy}.")
    with torch.random.fork_rng(devices=[]):
        model = Surrogate(read_json(folder / SPECIFICATION_FILE, Specification))
    with reading(folder / WEIGHTS_FILE):
        model.load_state_dict(_migrated(load_file(folder / WEIGHTS_FILE), model))
    if _static_pieces(model, folder)[0][0].exists():
        model.load_static = functools.cache(functools.partial(_load_static, model, folder))
    if parent is not None:
        _swap_parent(model, load(parent, device="cpu"), f"The Parent of {parent}")
    return model.to(choose_device(device)).use_precision(
        "float32" if precision == "auto" else precision
    )


def as_model(model: Surrogate | str | Path) -> Surrogate:
    return model if isinstance(model, Surrogate) else load(model)


def _migrated(tensors: dict[str, Tensor], model: Surrogate) -> dict[str, Tensor]:
    """Formats 1 and 2 had a ceiling on the energy, and format 1 lacked the training range."""
    ceiling = "bulk.ceiling", "energy.ceiling", "energy.mean_range"
    tensors = {name: value for name, value in tensors.items() if name not in ceiling}
    if "envelope" in tensors:
        return tensors
    role = "parent" if model.child is None else "child"
    mean, scale = (
        tensors[f"{role}.normalization.state.{name}"].flatten() for name in ("mean", "scale")
    )
    # Wide below, since a flow that decayed in training was much calmer at its end.
    envelope = torch.stack([mean - scale, mean + scale, scale / 8, 1.2 * scale])
    return tensors | {"envelope": envelope.double().view(2, 2, -1)}


def _swap_parent(model: Surrogate, donor: Surrogate, name: str) -> None:
    if model.parent is None or donor.parent is None:
        raise ScaleSplitError("Both runs need a Parent for one to be swapped in.")
    ours, theirs = model.parent.grid.shape, donor.parent.grid.shape
    if ours != theirs:
        raise ScaleSplitError(
            f"{name} has a coarse grid of {theirs}, but this Child learned from {ours}; "
            f"make its data with `convert --coarse {max(ours)}`."
        )
    require_same_cells(model.parent.grid, donor.parent.grid, name)
    for what in ("channels", "static_channels", "forcing"):
        if (needed := getattr(model.problem, what)) != (found := getattr(donor.problem, what)):
            raise ScaleSplitError(f"{name} has {what} {found}, but the model has {needed}.")
    if missing := donor.input_ranks.keys() - model.input_ranks.keys():
        raise ScaleSplitError(f"{name} takes the input '{min(missing)}', but this model does not.")
    if list(model.problem.varied) != list(donor.problem.varied):
        raise ScaleSplitError(f"{name} has learned other parameters than this model.")
    for parameter, span in model.problem.parameters.items():
        for value in span if parameter in donor.problem.parameters else ():
            lowest = {other: low for other, (low, _) in donor.problem.varied.items()}
            Limits().require_parameters(donor.problem, lowest | {parameter: value}, (), "The Child")
    if mismatch := interval_mismatch(donor.problem, model.interval, "The Child"):
        raise ScaleSplitError(mismatch)
    model.parent = donor.parent
    ours_now = model.specification
    architecture = ours_now.architecture.model_copy(update={"parent": donor.parent.settings})
    record = donor.specification.provenance
    # A run of format 1 does not say whether its frames were coarse.
    if donor.grid.shape != model.grid.shape:
        record = record.model_copy(update={"coarse_shapes": (donor.grid.shape,)})
    model.specification = ours_now.model_copy(
        update={"architecture": architecture, "provenance": ours_now.provenance.including(record)}
    )


def _static_pieces(model: Surrogate, folder: Path) -> list[tuple[Path, Region]]:
    regions = blocks(model.grid.shape, STATIC_PIECE)
    return [
        (folder / f"static-{index}.safetensors", region) for index, region in enumerate(regions)
    ]


def _load_static(model: Surrogate, folder: Path) -> Tensor:
    static = torch.empty(len(model.problem.static_channels), *model.grid.shape, device=model.device)
    for path, region in _static_pieces(model, folder):
        with reading(path):
            static[:, *region] = load_file(path)["static"]
    return static
