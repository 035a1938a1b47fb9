"""What the two periodic solvers share when they start from a stored frame."""

import torch

from scalesplit.flows.restart import Frame, Restart
from scalesplit.flows.spectral import Modes, Spectrum


class SpectralRestart(Restart):
    """Modes pass between the grids unchanged; those that either grid lacks are zero."""

    def __init__(self, modes: Modes, size: int, device: torch.device) -> None:
        self.modes, self.size, self.shape = modes, size, modes.shape
        self.stored = Modes(size, min(modes.cutoff, size / 2), device, extent=modes.extent)
        self.state = self.force = self.no_force = 0 * modes.gradient

    def spectrum(self, values: Frame) -> Spectrum:
        return self.modes.embed(self.stored.from_grid(values), self.stored)

    def drive(self, force: Frame) -> None:
        self.force = self.spectrum(force)


def even_points(size: int, resolution: float) -> int:
    return size if resolution == 1 else 2 * round(size * resolution / 2)
