"""The speed ratios of a site, from a model or by simulation."""

from collections.abc import Mapping
from typing import Any

from scalesplit.wind import pedestrian
from scalesplit.wind.design.options import DesignOptions
from scalesplit.wind.design.site import Site
from scalesplit.wind.design.winds import Winds
from scalesplit.wind.pedestrian import HeightMap, SpeedRatios, choose_resolution

TUNNEL = (
    "Against wind-tunnel measurements among nine blocks (Case C of the Architectural Institute of "
    "Japan), the {source}'s mean speed is within 25% of the measured one, or within 5% of the "
    "approach speed, at {{{key}:.0%}} of the probes."
)
# For each of a model's measured errors, the sentence that reports it.
MEASUREMENTS = {
    "mean_error": "On sites that it was not trained on, its mean speed near the buildings differs "
    "from a large-eddy simulation's by {mean_error:.0%} of the site's average, and its gust speed "
    "by {gust_error:.0%}.",
    "gust_coverage": "Its 90% intervals hold {mean_coverage:.0%} of the simulated mean speeds and "
    "{gust_coverage:.0%} of the gust speeds.",
    "sign_agreement": "Where a new or moved tower changes the simulated wind by over 20%, the "
    "model's change has the right sign on {sign_agreement:.0%} of the ground.",
    "tunnel_hit_rate": TUNNEL.format(source="model", key="tunnel_hit_rate"),
}


def compute_flow(
    site: Site, winds: Winds, options: DesignOptions
) -> tuple[SpeedRatios, SpeedRatios | None, list[str]]:
    """The design's ratios, the existing site's, and sentences on their accuracy."""
    height = options.pedestrian_height
    maps = [
        HeightMap(one, site.lattice.cell) for one in (site.heights, site.before) if one is not None
    ]
    # On different cells, the two sites would differ even where nothing was built.
    resolution = max(choose_resolution(one, height) for one in maps)
    question: dict[str, Any] = {
        "roughness": winds.roughness,
        "height": height,
        "resolution": resolution,
    }
    if options.simulate:
        solve: Any = pedestrian.simulate_site
        accuracy = _simulation_accuracy(resolution)
    else:
        model = pedestrian.load_model(options.model)
        for one in maps:
            model.require_in_range(one, **question)
        solve, accuracy = model.predict, _accuracy(model.errors, options)
    directions = [(direction - site.north) % 360 for direction in winds.directions]
    question["reference_height"] = winds.reference_height
    # The existing site goes first, so that its intervals are freed before the design's are made.
    before = None
    if len(maps) > 1:
        before = solve(maps[1], directions, **question)
        before = SpeedRatios(before.mean, before.deviation)
    return solve(maps[0], directions, **question), before, accuracy


def _accuracy(errors: Mapping[str, float], options: DesignOptions) -> list[str]:
    """A sentence for each measurement that is stored with the model."""
    source = "the model that ships with scalesplit"
    if options.model:
        source = f"the model in {options.model.name or options.model}"
    measured = [text.format(**errors) for key, text in MEASUREMENTS.items() if key in errors]
    unknown = [] if measured else ["Its errors have not been measured."]
    return [f"The speeds come from {source}.", *unknown, *measured]


def _simulation_accuracy(resolution: float) -> list[str]:
    sentences = [
        f"The speeds come from a large-eddy simulation with cells of {resolution:.3g} m. It gives "
        "no interval, so no classes are marked as uncertain."
    ]
    errors, key = pedestrian.load_model(None).errors, "simulation_hit_rate"
    if key in errors:
        sentences.append(TUNNEL.format(source="simulation", key=key).format(**errors))
    return sentences
