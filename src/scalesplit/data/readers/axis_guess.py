"""Telling time, channel and trajectory axes from the spatial ones, by an array's shape."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from scalesplit.data.naming import is_geometry, is_vector_name, plain
from scalesplit.data.options import ReadOptions

_MOST_CHANNELS = 9
_SHORTEST_AXIS = 4
_SCALAR = re.compile(
    r"w|p|pres|pressure|rho|density|theta|temp|temperature|(u|v|b|vel|velocity)[xyz1-3]"
)
_COMPONENTS = ("u", "v", "w"), ("ux", "uy", "uz"), ("vx", "vy", "vz")
_WORDS = {"n": "trajectory", "t": "time", "c": "channel"}


class Naming(NamedTuple):
    """What the names of the files in a folder, or of the arrays in a file, say about one."""

    label: str
    # Whether it is one of a numbered series.
    is_frame: bool
    # The labels of all of the same size, its own included: beside a scalar, as w, u is one too.
    fellows: Collection[str]


class UnclearAxesError(Exception):
    """Its text follows the shape of the array."""


def guess_axes(
    shape: tuple[int, ...], naming: Naming, options: ReadOptions, times: np.ndarray | None
) -> str:
    """The axes of an array. The spatial ones are xyz: their order is settled later."""
    name, is_frame, fellows = naming
    if len(given := options.axes or "") > 3:
        # One option serves a vector, a scalar and a mask side by side.
        for letter in "cnt":
            given = given.replace(letter, "") if len(given) > len(shape) else given
        if len(given) != len(shape):
            raise UnclearAxesError(f"which --axes {given} does not fit")
        spatial = iter("xyz")
        return "".join(next(spatial) if axis in "xyz" else axis for axis in given)
    extra = len(shape) - 3
    scalar = is_geometry(name) or any(_SCALAR.fullmatch(plain(other)) for other in fellows)
    if extra == 2 and shape[0] == 3 and 3 not in (shape[1], shape[-1]) and not scalar:
        if is_vector_name(name):
            return "ctxyz"
        if min(shape[1], shape[-1]) > _MOST_CHANNELS:
            raise UnclearAxesError(
                "so add --axes ctxyz if its first axis counts "
                "components, or --axes ntxyz if it counts trajectories"
            )
    # Each layout puts the channels before or after the spatial axes; the shorter axis wins.
    before, after = shape[extra - 1], shape[-1]
    count = min(before, after)
    if options.channels is not None and len(options.channels) in (before, after):
        count = len(options.channels)
    channelled = extra > 0 and (count == 1 or extra == 3 or not scalar)
    channelled &= count <= _MOST_CHANNELS or count == len(options.channels or ())
    if extra == 1 and channelled and count == before:
        channelled = _lists_channels(count, naming, options, times)
    leading = "nt"[2 - (extra - channelled) :] if extra > channelled else ""
    axes = leading + ("xyz" if not channelled else "cxyz" if count == before else "xyzc")
    sizes = [size for size, axis in zip(shape, axes, strict=False) if axis in "xyz"]
    if len(axes) != len(shape) or extra - channelled > 2:
        raise UnclearAxesError("so say what its axes are with --axes")
    flat = min(sizes) < _SHORTEST_AXIS or (
        not is_frame and options.channels is None and _is_2d_series(axes, shape, times, fellows)
    )
    if min(sizes) < 2 or (flat and options.axes is None):
        raise UnclearAxesError(
            "which looks like 2D or unstructured data; only 3D "
            "grids are read (if it is one, say what its axes are with --axes)"
        )
    return axes


def _is_2d_series(
    axes: str, shape: tuple[int, ...], times: np.ndarray | None, fellows: Collection[str]
) -> bool:
    """Whether what could be one 3D frame has a time for each plane, or only two components."""
    if axes not in ("xyz", "xyzc"):
        return False
    if times is not None:
        return len(times) == shape[0]
    names = set(map(plain, fellows))
    return shape[3:] == (2,) or any({x, y} <= names and z not in names for x, y, z in _COMPONENTS)


def _lists_channels(
    count: int, naming: Naming, options: ReadOptions, times: np.ndarray | None
) -> bool:
    """Whether a short first axis, before three spatial ones, counts channels and not frames."""
    if count == len(options.channels or ()) or (count == 3 and is_vector_name(naming.label)):
        return True
    if times is not None:
        return len(times) == 1
    if naming.is_frame or count in (1, 3, 4):
        return True
    raise UnclearAxesError(
        "so add --axes txyz if its first axis counts frames, or --axes cxyz if it counts channels"
    )


def in_words(axes: str) -> str:
    return "(" + ", ".join(_WORDS.get(axis, "space") for axis in axes.replace("yz", "")) + ")"
