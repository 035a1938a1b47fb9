"""The undisturbed wind: a logarithmic profile that carries Mann's sheared turbulence."""

import numpy as np
import scipy.fft
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import hyp2f1

from scalesplit.wind.pedestrian.les.mesh import Mesh

KARMAN = 0.4
# The solver's unit of speed is the approach speed at this height, about that of a common roof.
UNIT_HEIGHT = 8.0
# The deviation of the wind along its own direction over the friction velocity, in the neutral
# surface layer (Panofsky and Dutton, 1984).
DEVIATION = 2.4
# Just above very rough ground that would reverse the wind, so it is held to this share of it.
MOST_INTENSITY = 0.4
# Mann (1998) fits the surface layer's spectra with this shear, and eddies of 0.59 of the height.
SHEAR = 3.9
EDDY_SIZE = 0.59 * UNIT_HEIGHT
BOX_SPACING = 2.0
BOX_POINTS = 64


def log_profile(height: ArrayLike, roughness: float, reference: float) -> np.ndarray:
    """The approach speed at `height` over that at `reference`, in any one unit of length."""
    return np.log1p(np.asarray(height) / roughness) / np.log1p(reference / roughness)


class Approach:
    """The wind on the inlet. It repeats after `period`, and its mean over that time is exact."""

    def __init__(self, mesh: Mesh, roughness: float, period: float, seed: int) -> None:
        z = mesh.z.centres
        self.profile = log_profile(z, roughness, UNIT_HEIGHT).astype(np.float32)
        self.period = period
        friction = KARMAN / np.log1p(UNIT_HEIGHT / roughness)
        box = mann_box(round(period / BOX_SPACING), np.random.default_rng(seed))
        planes = _box_weights(z) @ box @ _box_weights(mesh.y.centres).T
        # With the same flux through the inlet at all times, the whole domain does not pulse.
        areas = np.outer(mesh.z.widths, mesh.y.widths)
        planes[0] -= (np.tensordot(planes[0], areas, 2) / areas.sum())[:, None, None]
        deviation = np.minimum(DEVIATION * friction, MOST_INTENSITY * self.profile)
        planes *= (deviation / planes[0].std())[:, None]
        planes[2] *= np.minimum(mesh.z.faces[:-1] / EDDY_SIZE, 1)[:, None]  # The ground blocks it.
        planes[0] += self.profile[:, None]
        self.planes = planes

    def at(self, time: float) -> Float[np.ndarray, "3 z y"]:
        count = self.planes.shape[1]
        # The box moves downwind, so the inlet meets its planes from the last to the first.
        index, share = divmod(-time / self.period * count, 1)
        first, second = (self.planes[:, (int(index) + step) % count] for step in (0, 1))
        return first + np.float32(share) * (second - first)


def mann_box(length: int, random: np.random.Generator) -> Float[np.ndarray, "3 x z y"]:
    """Periodic eddies of any strength, stretched by a uniform shear (Mann, 1998)."""
    turns = np.float32(2 * np.pi * EDDY_SIZE / BOX_SPACING)
    # Waves that are constant along x would not average out, so they are left out.
    along = turns * np.fft.rfftfreq(length).astype(np.float32)[1:, None, None]
    across = turns * np.fft.fftfreq(BOX_POINTS).astype(np.float32)
    up = across[:, None]
    level = along**2 + across**2
    squared = level + up**2

    table = np.geomspace(squared.min(), squared.max(), 200)
    lifetimes = SHEAR * table ** (-1 / 3) / np.sqrt(hyp2f1(1 / 3, 17 / 6, 4 / 3, -1 / table))
    strain = np.interp(squared, table, lifetimes).astype(np.float32)
    up_before = up + strain * along
    before = level + up_before**2
    first = strain * along**2 * (before - 2 * up_before**2 + strain * along * up_before)
    first /= squared * level
    angle = np.arctan2(strain * along * np.sqrt(level), before - up_before * along * strain)
    second = across * before / level**1.5 * angle

    noise = random.standard_normal((3, *squared.shape, 2), np.float32).view(np.complex64)[..., 0]
    noise *= (1 + before) ** (-17 / 12)  # Von Kármán's spectrum, once the curl is taken.
    u = across * noise[2] - up_before * noise[1]
    v = up_before * noise[0] - along * noise[2]
    w = along * noise[1] - across * noise[0]
    spectra = np.zeros((3, len(along) + 1, BOX_POINTS, BOX_POINTS), np.complex64)
    spectra[0, 1:] = u + (first - across / along * second) * w
    spectra[1, 1:] = v + (across / along * first + second) * w
    spectra[2, 1:] = before / squared * w
    return scipy.fft.irfftn(spectra, (BOX_POINTS, BOX_POINTS, length), axes=(2, 3, 1))


def _box_weights(places: np.ndarray) -> Float[np.ndarray, "place point"]:
    """Linear interpolation from the periodic box's points."""
    offsets = (places[:, None] / BOX_SPACING - np.arange(BOX_POINTS) + 1) % BOX_POINTS - 1
    return np.maximum(1 - np.abs(offsets), 0).astype(np.float32)
