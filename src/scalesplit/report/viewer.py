"""The images behind the page's slice viewer: one strip of all steps for each of its views."""

import base64
import io
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb
from PIL import Image

from scalesplit.evaluation.study import Study
from scalesplit.grid.grid import AXES
from scalesplit.report.content import apart, number
from scalesplit.report.plotting import DIVERGING, SEQUENTIAL, SOLID_COLOUR
from scalesplit.report.sections.pictures import (
    error_limit,
    featured_channel,
    field_range,
    plane_title,
)

# Odd, so that zero error has a colour of its own; few, so that the images compress well.
SHADES = 63


def data_address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def viewer_content(study: Study) -> dict[str, Any] | None:
    """Plain JSON values for the page's script; None if there is no prediction to show."""
    views = study.views
    if not views.slices:
        return None
    stacks = [np.stack(steps) for steps in zip(*views.slices.values(), strict=True)]
    channels = []
    for index, name in enumerate(study.model.channels):
        pairs = [stack[:, :, index].swapaxes(0, 1) for stack in stacks]
        everywhere = np.concatenate([pair.reshape(2, len(views.slices), -1) for pair in pairs], 2)
        low, high = field_range(everywhere[0])
        limits = np.array([error_limit(error) for error in everywhere[1] - everywhere[0]])
        strips = [
            [
                _strip((truth - low) / (high - low), SEQUENTIAL),
                _strip((prediction - low) / (high - low), SEQUENTIAL),
                _strip((prediction - truth) / (2 * limits[:, None, None]) + 0.5, DIVERGING),
            ]
            for truth, prediction in pairs
        ]
        scale = apart(low, high)
        channels.append(
            {"name": name, "range": scale, "errors": list(map(number, limits)), "strips": strips}
        )
    planes = [
        {
            "name": plane_title(study.model.grid, plane),
            "axes": [AXES[axis] for axis in plane.axes],
            "edges": [*apart(*plane.extent[:2]), *apart(*plane.extent[2:])],
            "aspect": float(np.ptp(plane.extent[:2]) / np.ptp(plane.extent[2:])),
        }
        for plane in views.planes
    ]
    return {
        "steps": list(views.slices),
        "planes": planes,
        "channels": channels,
        "featured": featured_channel(study),
        "ramps": [
            [to_hex(colour) for colour in colormaps[name](np.linspace(0, 1, 11))]
            for name in (SEQUENTIAL, SEQUENTIAL, DIVERGING)
        ],
    }


def _strip(shares: Float[np.ndarray, "step across up"], colours: str) -> str:
    """The steps one below another, as a PNG; shares of the colour scale run from 0 to 1."""
    shades = np.nan_to_num((shares.clip(0, 1) * (SHADES - 1)).round(), nan=SHADES).astype(np.uint8)
    image = Image.fromarray(np.concatenate(shades.swapaxes(1, 2)[:, ::-1]))
    palette = [*colormaps[colours](np.linspace(0, 1, SHADES))[:, :3], to_rgb(SOLID_COLOUR)]
    image.putpalette((255 * np.array(palette)).round().astype(np.uint8).tobytes())
    content = io.BytesIO()
    image.save(content, "png")
    return data_address(content.getvalue(), "image/png")
