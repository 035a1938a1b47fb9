"""The trained model: speeds at pedestrian height straight from a site's geometry."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from jaxtyping import Float
from pydantic import Field, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from scalesplit.errors import ScaleSplitError
from scalesplit.files import staged, user_path
from scalesplit.settings import Settings, first_problem
from scalesplit.wind.pedestrian.coverage import Coverage
from scalesplit.wind.pedestrian.features import describe, flatten_samples
from scalesplit.wind.pedestrian.first_network import FirstNetwork
from scalesplit.wind.pedestrian.network import Network, WindNetwork
from scalesplit.wind.pedestrian.similarity import TurnedSite, level_weights, unit_ratio
from scalesplit.wind.pedestrian.simulation import settle_resolution
from scalesplit.wind.pedestrian.site import HeightMap, SpeedRatios, gust_speed, require_question

SHIPPED = Path(__file__).parent / "weights"
WEIGHTS, CARD = "wind.safetensors", "wind.json"
NETWORKS = {kind.format_version: kind for kind in (FirstNetwork, WindNetwork)}


class Card(Settings):
    """What is stored beside the weights."""

    # It says which network the weights belong to.
    format_version: Literal[1, 2] = 1
    coverage: Coverage
    # From the network's likely errors to half of a 90% interval, for the mean and the gust.
    interval_factors: tuple[float, float] = (1.0, 1.0)
    errors: dict[str, float] = Field(default_factory=dict)


class WindModel:
    def __init__(self, network: Network, card: Card) -> None:
        self.network, self.card = network.eval(), card

    @property
    def errors(self) -> dict[str, float]:
        """What was measured on simulations that the training did not see."""
        return self.card.errors

    def require_in_range(
        self,
        site: HeightMap,
        *,
        roughness: float,
        height: float = 1.5,
        resolution: float | None = None,
    ) -> float:
        """Refuse a site unlike those of the training. Returns the cell in metres for the others."""
        resolution = settle_resolution(site, roughness, height, resolution)
        self.card.coverage.require(site, roughness, resolution)
        return resolution

    def predict(
        self,
        site: HeightMap,
        directions: Sequence[float],
        *,
        roughness: float,
        height: float = 1.5,
        reference_height: float = 10.0,
        resolution: float | None = None,
    ) -> SpeedRatios:
        """The arguments are those of `simulate_site`."""
        require_question(directions, reference_height=reference_height)
        resolution = self.require_in_range(
            site, roughness=roughness, height=height, resolution=resolution
        )
        maps = np.empty((6, len(directions), *site.heights.shape), np.float32)
        for index, direction in enumerate(directions):
            turned = TurnedSite(site, direction, resolution)
            fields = self.on_lattice(turned.roofs, roughness / resolution, height / resolution)
            fields[:2] *= unit_ratio(resolution, roughness, reference_height)
            mean, deviation, *widths = turned.restore(fields)
            gust, (wide, gusty) = gust_speed(mean, deviation), np.exp(widths)
            maps[:, index] = mean, deviation, mean / wide, mean * wide, gust / gusty, gust * gusty
        return SpeedRatios(maps[0], maps[1], (maps[2], maps[3]), (maps[4], maps[5]))

    @torch.inference_mode()
    def on_lattice(
        self, roofs: Float[np.ndarray, "x y sample sample"], roughness: float, level: float
    ) -> Float[np.ndarray, "4 x y"]:
        """Mean, deviation, and the half widths of the intervals of log mean and log gust."""
        street, site = describe(flatten_samples(roofs), roughness)
        answer = self.network(street[None], site[None], np.array([roughness]))
        weights = torch.from_numpy(level_weights(level, 1))
        speed, log_error = (torch.einsum("qlxy,l->qxy", part[0], weights) for part in answer[:2])
        widths = log_error.exp() * torch.tensor(self.card.interval_factors)[:, None, None]
        return torch.cat([speed, widths])[:, : roofs.shape[0], : roofs.shape[1]].numpy().copy()

    def save(self, run: Path) -> None:
        with staged(run / WEIGHTS) as partial:
            save_file(self.network.state_dict(), partial)
        with staged(run / CARD) as partial:
            partial.write_text(self.card.model_dump_json(indent=2) + "\n")


def load_model(run: str | Path | None = None) -> WindModel:
    """The model in a folder that `scalesplit train-wind` wrote, or else the one that ships."""
    folder = SHIPPED if run is None else user_path(run)
    if not ((folder / CARD).is_file() and (folder / WEIGHTS).is_file()):
        raise ScaleSplitError(
            f"{folder} is no wind model: it needs the {CARD} and {WEIGHTS} that "
            "`scalesplit train-wind` writes."
        )
    try:
        card = Card.model_validate_json((folder / CARD).read_bytes())
        with torch.random.fork_rng(devices=[]):
            network = NETWORKS[card.format_version]()
        network.load_state_dict(load_file(folder / WEIGHTS))
    except ValidationError as error:
        raise ScaleSplitError(f"{folder / CARD} is damaged: {first_problem(error)}.") from None
    except (SafetensorError, RuntimeError):
        raise ScaleSplitError(f"{folder / WEIGHTS} is damaged, or is another network's.") from None
    return WindModel(network, card)
