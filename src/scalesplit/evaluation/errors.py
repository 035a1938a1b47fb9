"""The errors of appendix C.3 and of The Well, summed block by block over fluid cells."""

from collections.abc import Mapping

import torch
from jaxtyping import Float
from torch import Tensor

from scalesplit.execution.workspace import Workspace
from scalesplit.grid.regions import Region
from scalesplit.model.frames import Frames, Values
from scalesplit.model.normalization import fluid_cells

PerChannel = Float[Tensor, " channel"]

# The Well adds this to the variance, in the data's own units.
WELL_EPSILON = 1e-7
# A variance below this share of the mean square is the rounding of a constant.
ROUNDING = 1e-12


class ErrorSums:
    """Accumulates one predicted field against its truth, in float64."""

    def __init__(self, channels: int) -> None:
        self.cells = 0
        # Sums of squares, then plain sums, of the error, the truth and the prediction.
        self.squares = torch.zeros(3, channels, dtype=torch.float64)
        self.totals = torch.zeros(3, channels, dtype=torch.float64)
        self.error = self.squares[0]
        # The last two are measured from a sample, so that a large mean costs no digits.
        self.offset: Tensor | None = None

    def add(self, prediction: Values, truth: Values, fluid: Tensor | None = None) -> None:
        self.cells += truth[0].numel() if fluid is None else int(fluid.sum())
        if not self.cells:
            return
        if self.offset is None:
            first = 0 if fluid is None else int(fluid.flatten().byte().argmax())
            self.offset = truth.flatten(1)[:, first].to("cpu", torch.float64, copy=True)
        offset = self.offset.to(truth.device).view(-1, 1, 1, 1)
        for row, values in enumerate(
            (prediction.double() - truth, truth - offset, prediction - offset)
        ):
            values = values if fluid is None else torch.where(fluid, values, 0)
            values = values.flatten(1)
            self.totals[row] += values.sum(1).cpu()
            self.squares[row] += values.square_().sum(1).cpu()

    @property
    def truth(self) -> PerChannel:
        """The truth's sum of squares."""
        assert self.offset is not None
        return self.squares[1] + self.offset * (2 * self.totals[1] + self.cells * self.offset)

    def relative(self, squares: PerChannel) -> PerChannel:
        """NaN for a channel whose truth is all zero: it has no relative error."""
        return torch.where(self.truth > 0, squares / self.truth, torch.nan)

    @property
    def nmse(self) -> PerChannel:
        return self.relative(self.error)

    @property
    def nrmse(self) -> PerChannel:
        return self.nmse.sqrt()

    @property
    def variances(self) -> Float[Tensor, "error_truth_prediction channel"]:
        variances = self.squares / self.cells - (self.totals / self.cells) ** 2
        return torch.where(variances > ROUNDING * self.squares / self.cells, variances, 0)

    @property
    def vrmse(self) -> PerChannel:
        """The Well's variance-scaled RMSE, with its unbiased variance and its epsilon."""
        variance = self.variances[1] * self.cells / max(self.cells - 1, 1)
        return (self.error / self.cells / (variance + WELL_EPSILON)).sqrt()

    @property
    def correlation(self) -> PerChannel:
        """Pearson's coefficient: NaN for a constant truth, and 0 for a constant prediction."""
        error, truth, prediction = self.variances
        coefficient = (truth + prediction - error) / (2 * (truth * prediction).sqrt())
        coefficient = torch.where(prediction > 0, coefficient.clamp(-1, 1), 0)
        return torch.where(truth > 0, coefficient, torch.nan)


class Difference(Frames):
    """One field less another, computed as it is read."""

    def __init__(self, first: Frames, second: Frames) -> None:
        super().__init__(first.grid, first.count, first.channels, first.dtype)
        self.first, self.second = first, second

    def read(self, row: int, region: Region) -> Values:
        return self.first.read(row, region).cpu() - self.second.read(row, region).cpu()


def fluid_in(solids: Frames | None, region: Region, device: torch.device) -> Tensor | None:
    """Where the first channel of `solids` marks no solid; None without solids."""
    return None if solids is None else fluid_cells(solids.read(0, region))[0].to(device)


def compare(
    candidates: Mapping[str, Frames], truth: Frames, solids: Frames | None, workspace: Workspace
) -> dict[str, ErrorSums]:
    """Score several fields against one truth, which is read once."""
    sums = {name: ErrorSums(truth.channels) for name in candidates}
    for region in workspace.regions(truth.grid, truth.channels):
        target = truth.read(0, region).to(workspace.device)
        fluid = fluid_in(solids, region, workspace.device)
        for name, frames in candidates.items():
            sums[name].add(frames.read(0, region).to(workspace.device), target, fluid)
    return sums
