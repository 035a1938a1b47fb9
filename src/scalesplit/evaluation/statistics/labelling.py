"""Gathered statistics as an xarray Dataset, in which every variable has its sampling error."""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import xarray

from scalesplit.data.fields import channel_names
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.physics import turbulence
from scalesplit.evaluation.physics.scales import SHELLS
from scalesplit.evaluation.statistics.densities import BINS
from scalesplit.evaluation.statistics.gathering import FlowStatistics
from scalesplit.evaluation.statistics.sampling import Estimate
from scalesplit.grid.grid import AXES

GRADIENTS = {
    "enstrophy": "half the mean square of the curl",
    "divergence": "rms of the divergence over that of the whole gradient",
    "skewness": "skewness of the longitudinal gradients",
    "flatness": "flatness of the longitudinal gradients",
}
_TAKEN = re.compile(
    r"(profile_)?(mean|(co)?variance)|spectrum(_[xyz])?|k(_[xyz])?|[xyz]|pdf|value|bin|energy|field"
    rf"|vector|(other_)?channel|{'|'.join(GRADIENTS)}|.*_(error|fluctuation|axis_\d+)"
)
# A name, the dimensions, a description and the numbers.
Variable = tuple[str, tuple[str, ...], str, Estimate]


def require_free(names: Iterable[str]) -> None:
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()) or _TAKEN.fullmatch(name):
            raise ScaleSplitError(
                f"A function cannot be called {name!r}: use letters, digits and underscores, and "
                "no name of the built-in statistics."
            )


def as_dataset(found: FlowStatistics) -> xarray.Dataset:
    channels = list(channel_names(found.fields))
    places = ((2 * np.arange(BINS) + 1) / BINS - 1) * found.scales["half_range"][:, None]
    coordinates = {
        "channel": channels,
        "other_channel": channels,
        "field": [field.name for field in found.fields],
        "value": (("channel", "bin"), found.profiler.offset[:, None] + places),
        **({"vector": list(found.vectors)} if found.vectors else {}),
        **{AXES[axis]: list(found.grid.coordinates[axis]) for axis in found.kept},
        **{
            f"k{_ending(key)}": k
            for key, k in found.scales.items()
            if key.startswith("wavenumbers")
        },
    }
    variables = {}
    for name, dimensions, text, (value, error) in (*_moments(found), *_others(found)):
        variables[name] = dimensions, value, {"long_name": text}
        variables[f"{name}_error"] = dimensions, error, {"long_name": f"standard error of {name}"}
    counts = {"frames": found.count, "detailed_frames": found.averages["pdf"].count}
    over = "".join(name for axis, name in enumerate(AXES) if axis not in found.kept)
    return xarray.Dataset(variables, coordinates, counts | {"profiles_averaged_over": over})


def _moments(found: FlowStatistics) -> Iterator[Variable]:
    profiler = found.profiler

    def square(estimate: Estimate) -> Estimate:
        """From pairs to a symmetric matrix, with NaN for a pair that was not taken."""
        one, other = np.transpose(profiler.pairs)
        both = np.full((2, *[profiler.channels] * 2, *estimate.value.shape[1:]), np.nan)
        both[:, one, other] = both[:, other, one] = estimate
        return Estimate(*both)

    pair = "channel", "other_channel"
    for key, prefix, kept in (("moments", "", ()), ("profile", "profile_", found.kept)):
        if (average := found.averages.get(key)) is None:
            continue
        axes = tuple(AXES[axis] for axis in kept)
        over = "time and the other axes" if kept else "time and the fluid"
        deviations = average.estimate_by_place(lambda moments: moments[: profiler.channels])
        means = deviations._replace(value=profiler.means(deviations.value))
        covariances = average.estimate_by_place(profiler.covariances)
        variances = Estimate(*(part[: profiler.channels] for part in covariances))
        yield f"{prefix}mean", ("channel", *axes), f"mean over {over}", means
        yield f"{prefix}variance", ("channel", *axes), "variance about that mean", variances
        yield f"{prefix}covariance", (*pair, *axes), "about those means", square(covariances)
    text = "standard deviation in time of a frame's own covariance"
    fluctuations = found.averages["covariance"].estimate(_deviation)
    yield "covariance_fluctuation", pair, text, square(fluctuations)

    def energies(moments: np.ndarray) -> np.ndarray:
        squares = profiler.means(moments) ** 2 + profiler.covariances(moments)[: profiler.channels]
        return np.array([squares[part].sum() / 2 for part in found.vectors.values()])

    if found.vectors:
        energy = found.averages["moments"].estimate(energies)
        yield "energy", ("vector",), "half the mean square", energy


def _others(found: FlowStatistics) -> Iterator[Variable]:
    widths = 2 * found.scales["half_range"][:, None] / BINS
    pdf = found.averages["pdf"].estimate(lambda shares: shares / widths)
    yield "pdf", ("channel", "bin"), "probability density at `value`", pdf
    for name, text in GRADIENTS.items() if found.vectors else ():
        yield name, ("vector",), text, found.averages["gradients"].estimate(_of_gradients(name))
    for key, average in found.averages.items():
        kind, _, name = key.partition(":")
        if kind == "spectrum":
            text, ending = "integrates over k to half the mean square", _ending(key)
            yield f"spectrum{ending}", ("field", f"k{ending}"), text, average.estimate()
        elif kind == "function":
            axes = tuple(f"{name}_axis_{axis}" for axis in range(found.scales[key].ndim))
            (mean, _), (error, _) = average.estimate()
            yield name, axes, "mean over time", Estimate(mean + found.scales[key], error)
            text = "standard deviation in time"
            yield f"{name}_fluctuation", axes, text, average.estimate(_deviation)


def _of_gradients(name: str) -> Callable[[np.ndarray], np.ndarray]:
    return lambda raw: np.array([getattr(turbulence.from_raw(one), name) for one in raw.T])


def _deviation(moments: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 0))


def _ending(key: str) -> str:
    direction = key.partition(":")[2]
    return "" if direction == SHELLS else f"_{direction}"
