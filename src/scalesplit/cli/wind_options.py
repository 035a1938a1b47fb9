"""The wind options, shared by `report` and `predict`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scalesplit.cli.option_groups import Group, with_option_group

# By their names in `WindOptions`.
_OPTIONS: Group = {
    "inflow": (
        "--inflow",
        str,
        "VALUES",
        "Hold the inflow: start, speed=7,direction=225, or channels as in temperature=290.",
    ),
    "height": ("--height", float, "METRES", "Pedestrian height above the ground (default 1.5)."),
    "ground": ("--ground", str, "KIND", "flat, or surface to follow terrain and roofs."),
    "roughness": ("--roughness", float, "METRES", "Of the ground, for the logarithmic law."),
    "thresholds": ("--thresholds", str, "SPEEDS", "Class limits in m/s (default 2.5,4,6,8)."),
    "exceedance": ("--exceedance", str, "PERCENT", "How often a limit may be passed (default 5%)."),
    "peak_factor": ("--peak-factor", float, "G", "Gust = mean + G × deviation (default 3.5)."),
    "gust_ratio": ("--gust-ratio", float, "R", "Classes use max(mean, gust / R) (default 1.85)."),
    "rose": ("--wind-rose", Path, "FILE.csv", "How often the wind blows from each direction."),
    "reference_height": (
        "--reference-height",
        float,
        "METRES",
        "Height of the rose's speeds and of the inflow's speed (default 10).",
    ),
    "north": ("--north", float, "DEGREES", "Compass bearing of the maps' top (default 0)."),
    "probes": ("--probe", list[str], "X,Y[,Z]", "A point at which to record the speed."),
    "steps": ("--wind-steps", int, "N", "Steps of each rollout for the wind statistics."),
    "trajectory": ("--wind-trajectory", int, "N", "The trajectory whose wind is mapped."),
}


def with_wind_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `wind` parameter by the wind options; it receives a `WindOptions`.

    A command with a `trajectory` of its own chooses its rollout itself, and is spared the two
    options that do.
    """
    has_own = "trajectory" in inspect.signature(command).parameters
    spared = ("steps", "trajectory") if has_own else ()
    offered = {name: entry for name, entry in _OPTIONS.items() if name not in spared}
    return with_option_group(command, "wind", offered, "Wind", _checked)


def _checked(**given: Any) -> Any:
    from scalesplit.wind.rollouts.options import wind_options

    return wind_options(**given)
