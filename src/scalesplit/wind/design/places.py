"""Tables of single places: the user's probes, and the worst spots with the winds behind them."""

from collections.abc import Sequence

import numpy as np
import xarray
from scipy import ndimage

from scalesplit.report.content import Cell, Table
from scalesplit.wind.climate.comfort import Climate
from scalesplit.wind.climate.criteria import Criterion
from scalesplit.wind.climate.units import direction_name
from scalesplit.wind.design.probes import Place
from scalesplit.wind.design.results import judged_ratios
from scalesplit.wind.design.site import Site
from scalesplit.wind.design.winds import Winds

SPOT_NAMES = "ABCDEFGHIJ"
# In metres: spots that are nearer to each other are one.
SPOT_DISTANCE = 30.0


def bad_spots(site: Site, maps: xarray.Dataset, criterion: Criterion) -> list[Place]:
    """The peaks of the unsafe or windy ground near the buildings, the worst first."""
    comfort, safety = maps["comfort_class"].values, maps["safety_class"].values
    often = maps["comfort_exceedance"].values[-1]
    bad = site.near & ((comfort >= criterion.comfort.first_bad) | (safety > 0))
    severity = np.where(bad, 100 * safety + 10 * comfort + often, -1)
    reach = SPOT_DISTANCE / site.scale / site.lattice.cell
    peaks = np.argwhere(bad & (severity == ndimage.maximum_filter(severity, int(reach))))
    peaks = peaks[np.argsort(-severity[tuple(peaks.T)], kind="stable")]
    spots: list[Place] = []
    while len(peaks) and len(spots) < len(SPOT_NAMES):
        row, column = peaks[0]
        x, y = float(site.lattice.x[column]), float(site.lattice.y[row])
        spots.append(Place(SPOT_NAMES[len(spots)], x, y, row, column))
        peaks = peaks[np.hypot(*(peaks - peaks[0]).T) > reach]
    return spots


def place_table(
    title: str, places: Sequence[Place], maps: xarray.Dataset, winds: Winds, criterion: Criterion
) -> Table:
    at = _at(maps, places)
    columns: dict[str, Sequence[Cell]] = {
        "name": [place.name for place in places],
        "x (m)": [place.x for place in places],
        "y (m)": [place.y for place in places],
    }
    if winds.year is None:
        for name in ("mean_speed", "gust_speed", "mean_speed_before"):
            if name in at:
                columns[f"{name.replace('_', ' ')} (m/s)"] = at[name].values.mean(axis=0).tolist()
    else:
        mean, gust = (at[f"{one}_speed"].values / winds.speeds[:, None] for one in ("mean", "gust"))
        ratios = judged_ratios(mean, gust, criterion)
        for kind, scale in ("comfort", criterion.comfort), ("safety", criterion.safety):
            columns[kind] = _names(at[f"{kind}_class"], scale.names)
            if f"{kind}_class_low" in at:
                ends = (_names(at[f"{kind}_class_{end}"], scale.names) for end in ("low", "high"))
                ranges = zip(*ends, strict=True)
                columns[f"{kind} range"] = [" to ".join(dict.fromkeys(pair)) for pair in ranges]
            if f"{kind}_class_before" in at:
                columns[f"{kind} before"] = _names(at[f"{kind}_class_before"], scale.names)
        exceeded = [_speed_exceeded(climate, ratios, 0.05) for climate in winds.comfort.values()]
        columns["exceeded 5% of the time (m/s)"] = np.max(exceeded, axis=0).round(2).tolist()
        classes = at["comfort_class"].values.astype(int), at["safety_class"].values.astype(int)
        columns["caused by the wind from"] = [
            _cause(winds, criterion, *place) for place in zip(ratios.T, *classes, strict=True)
        ]
    return Table(title, list(columns), list(zip(*columns.values(), strict=True)))


def speed_table(places: Sequence[Place], maps: xarray.Dataset) -> Table:
    """A row for each place and direction."""
    at = _at(maps, places)
    speeds = {str(name): at[name].values for name in at if at[name].dims == ("direction", "place")}
    rows: list[list[Cell]] = [
        [name, x, y, direction, *(round(float(one[wind, index]), 3) for one in speeds.values())]
        for index, (name, x, y, _, _) in enumerate(places)
        for wind, direction in enumerate(maps["direction"].values.tolist())
    ]
    return Table("Speeds at the probes", ["name", "x", "y", "direction", *speeds], rows)


def _at(maps: xarray.Dataset, places: Sequence[Place]) -> xarray.Dataset:
    return maps.isel(
        y=xarray.Variable("place", [place.row for place in places]),
        x=xarray.Variable("place", [place.column for place in places]),
    )


def _names(classes: xarray.DataArray, names: Sequence[str]) -> list[str]:
    return ["built on" if np.isnan(index) else names[int(index)] for index in classes.values]


def _speed_exceeded(climate: Climate, ratios: np.ndarray, share: float) -> np.ndarray:
    """At each place, by bisection between 0 and 128 m/s."""
    speeds = np.zeros(ratios.shape[1])
    for step in 64 / 2 ** np.arange(15):
        speeds += step * (climate.exceedance(ratios / (speeds + step), [1])[0] > share)
    return speeds


def _cause(
    winds: Winds, criterion: Criterion, ratios: np.ndarray, comfort: int, safety: int
) -> str:
    """The directions that most often take a place over the last limit that it fails."""
    assert winds.year is not None
    if not (comfort or safety):
        return ""
    limit = criterion.safety.limits[safety - 1] if safety else criterion.comfort.limits[comfort - 1]
    parts = (
        np.ravel(list(climate.exceedance_by_wind(ratios[:, None], [limit.speed])))
        for climate in ([winds.year] if safety else winds.comfort.values())
    )
    shares = max(parts, key=sum)
    first, *others = np.argsort(-shares)[:2]
    return ", ".join(
        f"{direction_name(winds.directions[index])} ({shares[index] / (shares.sum() or 1):.0%})"
        for index in [first, *(other for other in others if shares[other] > 0.2 * shares.sum())]
    )
