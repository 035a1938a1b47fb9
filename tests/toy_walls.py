"""Analytic flows between two walls, in the discretizations that solvers use."""

import numpy as np

from scalesplit import Field, Grid, from_arrays

FIELDS = (Field("temperature"), Field("velocity", 1))
LENGTHS = 3.0, 2.0


def heights(kind, count):
    """Points between walls at 0 and 1."""
    index = np.arange(count)
    return {
        "gauss": (1 - np.cos(np.pi * (index + 0.5) / count)) / 2,
        "lobatto": (1 - np.cos(np.pi * index / (count - 1))) / 2,
        "legendre": (1 + np.polynomial.legendre.leggauss(count)[0]) / 2,
        "centres": (index + 0.5) / count,
    }[kind]


def _waves(generator, x, y, times):
    """A few travelling waves, and their slopes along x and y."""
    k = (
        2
        * np.pi
        * generator.integers(-2, 3, (2, 6, 1, 1, 1, 1))
        / np.reshape(LENGTHS, (2, 1, 1, 1, 1, 1))
    )
    start, speed = generator.uniform(0, 2 * np.pi, (2, 6, 1, 1, 1, 1))
    phase = (
        k[0] * x[:, None, None]
        + k[1] * y[:, None]
        + start
        + 0.1 * speed * times[:, None, None, None]
    )
    return np.cos(phase).mean(0), *(-k * np.sin(phase)).mean(1)


def _grid(shape, z):
    x, y = (
        np.arange(count) * length / count for count, length in zip(shape, LENGTHS, strict=False)
    )
    return Grid((x, y, z), "xy"), x, y


def convection(kind="gauss", shape=(12, 10, 12), frames=12):
    """The curl of a potential that vanishes at the walls with its slope; 1 below and 0 above."""
    generator, z, times = np.random.default_rng(0), heights(kind, shape[2]), np.arange(frames)
    grid, x, y = _grid(shape, z)
    (a, _, a_y), (b, b_x, _), (_, c_x, c_y), (t, _, _) = (
        _waves(generator, x, y, times) for _ in "abct"
    )
    bump = z * (1 - z)
    f, f_z = 16 * bump**2, 32 * bump * (1 - 2 * z)
    velocity = c_y * bump - b * f_z, a * f_z - c_x * bump, (b_x - a_y) * f
    values = np.stack([1 - z + t * bump, *velocity], 1)
    return from_arrays(np.float32(values), fields=FIELDS, grid=grid, times=times)


def staggered(faces, shape=(12, 10), frames=12):
    """The discrete curl of a potential, averaged from the faces to the cells' centres."""
    generator = np.random.default_rng(0)
    centres = (faces[1:] + faces[:-1]) / 2
    grid, x, y = _grid(shape, centres)

    def potential(z, power):
        low, high = (_waves(generator, x, y, np.arange(frames))[0] for _ in range(2))
        return (low * np.cos(3 * z) + high * np.sin(3 * z)) * np.sin(np.pi * z) ** power

    a, b, c = potential(faces, 2), potential(faces, 2), potential(centres, 1)

    def slope(values, axis):
        return (np.roll(values, -1, axis + 1) - values) / grid.spacing[axis]

    u = slope(c, 1) - np.diff(b) / np.diff(faces)
    v = np.diff(a) / np.diff(faces) - slope(c, 0)
    w = slope(b, 0) - slope(a, 1)
    centred = u + np.roll(u, -1, 1), v + np.roll(v, -1, 2), w[..., 1:] + w[..., :-1]
    values = np.stack([c, *centred], 1) / 2
    return from_arrays(np.float32(values), fields=FIELDS, grid=grid, times=np.arange(frames))


def periodic_curl(scheme, shape=(12, 10, 8), decay=1):
    """The curl of a random potential, by the Fourier symbol of a scheme on cells of size one."""
    k = 2 * np.pi * np.stack(np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij"))
    symbol = {
        "spectral": 1j * k,
        "central": 1j * np.sin(k),
        "central4": 1j * (8 * np.sin(k) - np.sin(2 * k)) / 6,
        "staggered": 2j * np.sin(k / 2),
        "forward": np.exp(1j * k) - 1,
        "backward": 1 - np.exp(-1j * k),
    }[scheme]
    noise = np.random.default_rng(0).normal(size=(12, 4, *shape)).cumsum(0)
    envelope = np.exp(-decay * (k**2).sum(0) / 4) * (np.abs(k).max(0) < 3.14)
    spectrum = np.fft.fftn(noise, axes=(2, 3, 4)) * envelope
    spectrum[:, 1:] = np.cross(symbol[None], spectrum[:, 1:], axis=1)
    if scheme == "staggered":
        spectrum[:, 1:] *= np.cos(k / 2)
    values = np.float32(np.fft.ifftn(spectrum, axes=(2, 3, 4)).real)
    return from_arrays(values, fields=FIELDS, grid=Grid.uniform(shape), times=np.arange(12))
