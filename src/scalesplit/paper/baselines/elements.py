"""Polynomials on spectral elements, as the fixed matrices that EddyFormer applies along an axis.

An element is the interval from 0 to 1, and holds its values at Chebyshev-Lobatto nodes.
"""

import numpy as np
from jaxtyping import Float
from numpy.polynomial import chebyshev


def nodes(count: int) -> Float[np.ndarray, " node"]:
    return (1 + chebyshev.chebpts2(count)) / 2


def _lagrange(count: int) -> Float[np.ndarray, "degree node"]:
    """The Chebyshev series of the polynomials that are one at a node and zero at the others."""
    return np.linalg.inv(chebyshev.chebvander(2 * nodes(count) - 1, count - 1))


def from_grid(
    size: int, elements: int, count: int, periodic: bool
) -> Float[np.ndarray, "element_and_node cell"]:
    """Fourier interpolation on a periodic axis, and a cubic spline on another."""
    from scipy.interpolate import CubicSpline

    places = (np.arange(elements)[:, None] + nodes(count)).ravel() / elements
    if not periodic:
        return CubicSpline(np.linspace(0, 1, size), np.eye(size))(places)
    waves = np.exp(2j * np.pi * np.outer(places, np.fft.fftfreq(size, 1 / size)))
    return np.fft.fft(waves, axis=1).real / size


def to_grid(
    size: int, elements: int, count: int, periodic: bool
) -> Float[np.ndarray, "cell element_and_node"]:
    places = np.linspace(0, elements, size, endpoint=not periodic)
    owners = places.astype(int).clip(max=elements - 1)
    matrix = np.zeros((size, elements, count))
    matrix[np.arange(size), owners] = chebyshev.chebval(
        2 * (places - owners) - 1, _lagrange(count)
    ).T
    return matrix.reshape(size, -1)


def change_order(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """Cuts or extends the series that is left after the line through the end values."""

    def basis(count: int) -> np.ndarray:
        x = nodes(count)[:, None]
        bubbles = x * (1 - x) * chebyshev.chebvander(2 * x[:, 0] - 1, count - 3)
        return np.hstack([1 - x, x, bubbles])

    kept = min(old, new)
    return basis(new)[:, :kept] @ np.linalg.inv(basis(old))[:kept]


def convolution_table(count: int) -> Float[np.ndarray, "neighbour source target wave"]:
    """The integral over one element's length each way, against waves two elements long."""
    x = nodes(count)
    integrals = chebyshev.chebint(_lagrange(count), lbnd=-1) / 2
    before = chebyshev.chebval(2 * x - 1, integrals)
    total = np.broadcast_to(before[:, -1:], before.shape)
    weights = np.stack([total - before, total, before])
    distances = np.arange(-1, 2)[:, None, None] + x[:, None] - x
    angles = np.pi * distances[..., None] * np.arange(count - 1)
    return weights[..., None] * np.concatenate([np.cos(angles), np.sin(angles)], -1)
