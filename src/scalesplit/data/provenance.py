"""Telling frames apart by their values, and runs by how their data were read."""

import functools
import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.options import ReadOptions
from scalesplit.grid.regions import blocks

_BLOCK_VALUES = 2**22
# What `reading_options` adds to the options, as a sentence names it.
_ADDED = {
    "grid": "another grid",
    "times": "other times",
    "field_names": "other fields",
    "solids": "other solids (--mask)",
}
_FLAGS = {"vectors": "--vector", "parameters": "--parameter"}


def frame_digest(data: Dataset, trajectory: int, frame: int) -> str:
    """A hash of every value of a frame, as float32, whatever its channels' names and order."""
    return digest(repr(sorted(_channel_digests(data, trajectory, frame))).encode())


def frame_digests(data: Dataset, trajectory: int, frame: int) -> tuple[str, ...]:
    """What a run stores of a frame: its digest, and those of the channels that identify it.

    A channel that is uniform, or that stays as it is in a neighbouring frame, identifies nothing.
    """
    own = {value for value in _channel_digests(data, trajectory, frame) if value[0] != "="}
    for neighbour in frame - 1, frame + 1:
        if 0 <= neighbour < data.frame_count(trajectory):
            own -= set(_channel_digests(data, trajectory, neighbour))
    return frame_digest(data, trajectory, frame), *sorted(own)


def recognise(
    data: Dataset, trajectory: int, frame: int, seen: Collection[str], partly: bool = True
) -> bool:
    """Whether `seen` holds this frame or, with `partly`, a copy with fewer or more fields.

    Different runs may share a field, such as their force, so half of the channels must match.
    """
    if not seen:
        return False
    whole, *channels = frame_digests(data, trajectory, frame)
    matches = sum(value in seen for value in channels) * partly
    return (
        whole in seen
        or 2 * matches >= max(len(channels), 1)
        or middle_digest(data, trajectory, frame) in seen
    )


def middle_digest(data: Dataset, trajectory: int, frame: int) -> str:
    """What runs of format 1 stored of a frame: a hash of its middle 32³ cells."""
    shape = data.case_data(trajectory)[0].shape
    x, y, z = (slice(max(size // 2 - 16, 0), min(size // 2 + 16, size)) for size in shape)
    return digest(np.asarray(data.read(frame, (x, y, z), trajectory), np.float32).tobytes())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _channel_digests(data: Dataset, trajectory: int, frame: int) -> tuple[str, ...]:
    """Those of uniform channels begin with "="."""
    data, trajectory = data.case_data(trajectory)
    if (trajectory, frame) not in data.digests:
        count = len(data.channels)
        sums = np.zeros(count, np.uint64)
        low, high = np.full(count, 2**32, np.int64), np.zeros(count, np.int64)
        weights = [_weights(axis, size) for axis, size in enumerate(data.shape)]
        for region in blocks(data.shape, _BLOCK_VALUES // count):
            bits = _bits(data.read(frame, region, trajectory))
            # Each value times a random weight of its cell, summed modulo 2⁶⁴: unlike a
            # streaming hash, this does not depend on how the frame is cut into blocks.
            x, y, z = (line[span] for line, span in zip(weights, region, strict=True))
            sums += np.einsum("cxyz,z->cxy", bits, z) @ y @ x
            low, high = np.minimum(low, bits.min((1, 2, 3))), np.maximum(high, bits.max((1, 2, 3)))
        data.digests[trajectory, frame] = tuple(
            "=" * uniform + digest(repr((data.shape, total)).encode())
            for total, uniform in zip(sums.tolist(), (low == high).tolist(), strict=True)
        )
    return data.digests[trajectory, frame]


def _bits(values: np.ndarray) -> np.ndarray:
    """The float32 patterns, with one zero and one NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = values.astype(np.float32, copy=False)
        values += 0
    if np.isnan(values.min()):
        values[np.isnan(values)] = np.nan
    return values.view(np.uint32)


@functools.lru_cache(maxsize=24)
def _weights(axis: int, size: int) -> np.ndarray:
    """Odd numbers, from a stream that no version of NumPy changes."""
    return np.frombuffer(hashlib.shake_128(bytes([axis])).digest(8 * size), "<u8") | np.uint64(1)


def reading_options(data: Dataset) -> dict[str, Any]:
    """All that decides what is read, apart from where the files lie, as JSON can hold it."""
    parts = [_options_of(part) for part in data.parts]
    if data.parts[0] is data:
        return parts[0]
    return {"cases": parts, "split": _as_json(data.given_split)}


def differing_option(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> str | None:
    """A phrase such as "another --step (0.2, not 0.1)", with our value first; None if none differs.

    An option that one side lacks has its default there, so a stored `origin` can be compared too.
    """
    if "cases" in ours or "cases" in theirs:
        if len(ours.get("cases", ())) != len(theirs.get("cases", ())):
            return "another number of cases"
        for number, both in enumerate(zip(ours["cases"], theirs["cases"], strict=True), 1):
            if phrase := differing_option(*both):
                return f"{phrase} in case {number}"
        return "another split of the cases" if ours["split"] != theirs["split"] else None
    for name, default in ReadOptions().model_dump(mode="json").items():
        one, other = (_as_json(side.get(name, default)) for side in (ours, theirs))
        if one != other:
            flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
            return f"another {flag} ({_shown(name, one)}, not {_shown(name, other)})"
    shared = [name for name in _ADDED if name in ours and name in theirs]
    return next((_ADDED[name] for name in shared if ours[name] != theirs[name]), None)


def _options_of(data: Dataset) -> dict[str, Any]:
    options = data.store.options.model_dump(mode="json")
    trajectories = range(data.trajectory_count)
    if options["mask"] is not None:
        options["mask"] = Path(options["mask"]).name
    rows = [data.parameters(trajectory) for trajectory in trajectories]
    columns = {name: [row.get(name) for row in rows] for row in rows for name in row}
    options["parameters"] = {
        name: values if len(set(values)) > 1 else values[0] for name, values in columns.items()
    } or None
    options["solids"] = _solids_digest(data)
    if data.origin is None:
        options["grid"] = digest(repr(_as_json(vars(data.grid))).encode())
        options["times"] = digest(b"".join(data.times(index).tobytes() for index in trajectories))
        options["field_names"] = list(data.channels)
    return options


def _solids_digest(data: Dataset) -> str | None:
    if not data.statics.has_solids:
        return None
    masks = [data.statics.mask(trajectory) for trajectory in range(data.trajectory_count)]
    digests = {mask: mask and digest(mask.bits.tobytes()) for mask in set(masks)}
    return digest(repr([digests[mask] for mask in masks]).encode())


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value))


def _shown(name: str, value: Any) -> str:
    if value is None:
        return "unset"
    if name == "periodic":
        return "".join(axis for axis, wraps in zip("xyz", value, strict=True) if wraps) or "none"
    if name == "frames":
        return ":".join("" if bound is None else str(bound) for bound in value)
    if isinstance(value, dict):
        return " ".join(f"{key}={_shown('', entry)}" for key, entry in value.items())
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
