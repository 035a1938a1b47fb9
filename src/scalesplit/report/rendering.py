"""Pictures of surfaces of constant value, by casting rays.

Matplotlib sorts and paints triangles one by one, which takes seconds for a turbulent field.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from torch import Tensor
from torch.nn import functional

from scalesplit.grid.grid import AXES

# The camera looks down on the faces of low y, high x and high z.
TOWARDS_CAMERA = functional.normalize(torch.tensor([0.55, -0.8, 0.55]), dim=0)
RIGHT = functional.normalize(torch.tensor([0.8, 0.55, 0.0]), dim=0)
UP = torch.linalg.cross(TOWARDS_CAMERA, RIGHT)
LIGHT = functional.normalize(TOWARDS_CAMERA + 0.6 * UP - 0.4 * RIGHT, dim=0)
SCREEN = torch.stack([RIGHT, UP])
PIXELS = 400


def render(
    layers: Float[np.ndarray, "layer x y z"],
    colours: Sequence[str],
    lengths: Sequence[float],
    pixels: int,
) -> tuple[Float[np.ndarray, "up across 3"], tuple[float, float, float, float]]:
    """The bodies within which each layer is positive, in a box centred on the origin.

    Returns the picture on white, and its extent in the units of `lengths`.
    """
    half = torch.tensor(lengths, dtype=torch.float32) / 2
    volume = torch.from_numpy(layers).float()[None]
    cell = 2 * half / torch.tensor(layers.shape[1:])

    def sample(points: Tensor) -> Float[Tensor, "layer point"]:
        places = (points / half).flip(-1)[None, None, None]
        values = functional.grid_sample(volume, places, padding_mode="border", align_corners=False)
        return values[0, :, 0, 0]

    width, height = (SCREEN.abs() @ half).tolist()
    rows = max(round(pixels * height / max(width, height)), 1)
    columns = max(round(pixels * width / max(width, height)), 1)
    up, across = (
        ((torch.arange(count) + 0.5) * 2 / count - 1) * side
        for count, side in ((rows, height), (columns, width))
    )
    origins = (up[:, None, None] * UP + across[:, None] * RIGHT).flatten(0, 1)
    # Depths at which each ray enters and leaves the box, counted away from the camera.
    depth, face = (origins / TOWARDS_CAMERA - half / TOWARDS_CAMERA.abs()).max(1)
    leaves = (origins / TOWARDS_CAMERA + half / TOWARDS_CAMERA.abs()).amin(1)
    stride = float((0.5 * cell.min()).clamp(half.norm() / 150, half.norm() / 80))

    struck = torch.full((len(origins),), -1)
    capped = torch.zeros(len(origins), dtype=torch.bool)
    active, before = (depth < leaves).nonzero()[:, 0], None
    while len(active):
        value, layer = sample(origins[active] - depth[active, None] * TOWARDS_CAMERA).max(0)
        hit = value > 0
        struck[active[hit]] = layer[hit]
        if before is None:
            capped[active[hit]] = True
        else:
            depth[active[hit]] -= stride * (value / (value - before))[hit]
        onwards = ~hit & (depth[active] + stride < leaves[active])
        active, before = active[onwards], value[onwards]
        depth[active] += stride

    seen = (struck >= 0).nonzero()[:, 0]
    points = origins[seen] - depth[seen, None] * TOWARDS_CAMERA
    slopes = [
        (sample(points - step) - sample(points + step)).gather(0, struck[None, seen])[0]
        / step.sum()
        for step in torch.diag(0.7 * cell)
    ]
    # A body that the box cuts open is closed by the box's face.
    caps = torch.diag(TOWARDS_CAMERA.sign())[face[seen]]
    normals = torch.where(capped[seen, None], caps, functional.normalize(torch.stack(slopes, 1)))
    lit = (normals @ LIGHT).clamp(min=0)[:, None]
    paint = torch.tensor([to_rgb(colour) for colour in colours])[struck[seen]]
    picture = torch.ones(len(origins), 3)
    picture[seen] = (paint * (0.4 + 0.65 * lit) + 0.2 * lit**12).clamp(0, 1)
    return picture.reshape(rows, columns, 3).numpy(), (-width, width, -height, height)


def picture_aspect(lengths: Sequence[float], up: int) -> float:
    """The height of a box's picture over its width."""
    width, height = SCREEN.abs().numpy() @ np.roll(lengths, 2 - up)
    return float(height / width)


def draw_bodies(
    panel: Axes, layers: np.ndarray, colours: Sequence[str], lengths: Sequence[float], up: int = 2
) -> None:
    """Show `render`'s picture within the visible edges of its box, with axis `up` upwards."""
    # A cyclic order turns the box without mirroring it.
    order = [(up + 1) % 3, (up + 2) % 3, up]
    layers, lengths = layers.transpose(0, *np.add(order, 1)), [lengths[axis] for axis in order]
    picture, extent = render(layers, colours, lengths, PIXELS)
    panel.imshow(picture, origin="lower", extent=extent)
    screen, half = SCREEN.numpy() * np.divide(lengths, 2), np.sign(TOWARDS_CAMERA.numpy())
    for first, second in itertools.combinations(itertools.product((-1, 1), repeat=3), 2):
        fixed = np.equal(first, second)
        if fixed.sum() == 2 and (np.equal(first, half) & fixed).any():
            panel.plot(*screen @ np.transpose([first, second]), "k", linewidth=0.5, clip_on=False)
    middles = {(0, -1, -1): (-7, -8), (1, 0, -1): (8, -7), (-1, -1, 0): (-8, 0)}
    for axis, (middle, offset) in zip(order, middles.items(), strict=True):
        x, y = screen @ middle
        panel.annotate(
            AXES[axis],
            (x, y),
            offset,
            textcoords="offset points",
            ha="center",
            va="center",
            annotation_clip=False,
        )
    panel.set_axis_off()
