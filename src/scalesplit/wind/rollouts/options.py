"""What a wind study measures, as given in Python or on the command line."""

import itertools
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, field_validator

from scalesplit.data.fields import VELOCITY
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES
from scalesplit.settings import Settings, first_problem
from scalesplit.wind.climate.criteria import CITY_OF_LONDON, GUST_RATIO, PEAK_FACTOR, Limit, Scale

MOST_PROBES = 256


def _items(value: Any) -> Any:
    """A typed list. Where semicolons separate the items, commas are decimal marks."""
    if not isinstance(value, str):
        return value
    text = re.sub(r"\s*=\s*", "=", value.strip("()[] ;,"))
    return re.split(r"[\s,;]+", text.replace(",", ".") if ";" in text else text)


def _percent(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        return value.strip(" %").replace(",", ".")
    number = float(str(value).replace(",", "."))
    if 0 < number < 1:
        raise ValueError(f"{number:g} is ambiguous; write {100 * number:g}% or {number:g}%")
    return number


def _inflow(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    items = _items(value)
    if [item.lower() for item in items] == ["start"]:
        return {}
    if len(items) == 3 and "=" not in value:
        return {f"{VELOCITY}_{axis}": item for axis, item in zip(AXES, items, strict=True)}
    if not all("=" in item for item in items):
        raise ValueError("write start, three velocity components, or NAME=VALUE,NAME=VALUE")
    return dict(item.rsplit("=", 1) for item in items)


Positive = Annotated[float, Field(gt=0)]
Point = Annotated[tuple[float, ...], BeforeValidator(_items), Field(min_length=2, max_length=3)]


class WindOptions(Settings):
    """See docs/wind.md. Lengths are in metres, speeds in m/s and angles in degrees."""

    height: Positive = 1.5
    ground: Literal["flat", "surface"] | None = None
    # For heights beneath the lowest level of air; None takes it from the data.
    roughness: Positive | None = None
    thresholds: Annotated[
        tuple[Positive, ...], BeforeValidator(_items), Field(min_length=1, max_length=12)
    ] = tuple(map(float, CITY_OF_LONDON.comfort.speeds))
    exceedance: Annotated[float, BeforeValidator(_percent), Field(gt=0, lt=100)] = 5.0
    peak_factor: Annotated[float, Field(ge=0)] = PEAK_FACTOR
    gust_ratio: Positive = GUST_RATIO
    rose: Path | None = None
    reference_height: Positive = 10.0
    north: float = 0.0
    probes: Annotated[tuple[Point, ...], Field(max_length=MOST_PROBES)] = ()
    # None leaves the inflow to the model; values that are not named are the starting frame's.
    inflow: Annotated[dict[str, float], BeforeValidator(_inflow)] | None = None
    # These two choose a report's rollouts; `predict` has its own.
    steps: Annotated[int, Field(ge=2, le=1_000_000)] | None = None
    trajectory: Annotated[int, Field(ge=0)] | None = None

    @field_validator("thresholds")
    @classmethod
    def _increasing(cls, thresholds: tuple[float, ...]) -> tuple[float, ...]:
        if any(low >= high for low, high in itertools.pairwise(thresholds)):
            raise ValueError("list increasing speeds, such as 2.5,4,6,8")
        return thresholds

    @property
    def needs_reference_speed(self) -> bool:
        return self.rose is not None or "speed" in (self.inflow or {})

    @property
    def comfort(self) -> Scale:
        """The classes that the thresholds divide."""
        limits = [Limit(speed, self.exceedance) for speed in self.thresholds]
        names = [f"up to {speed:g} m/s" for speed in self.thresholds]
        names.append(f"over {self.thresholds[-1]:g} m/s")
        if limits == CITY_OF_LONDON.comfort.limits:
            uses = CITY_OF_LONDON.comfort.names
            names = [f"{use} ({name})" for use, name in zip(uses, names, strict=True)]
        return Scale(names, limits)


def wind_options(**given: Any) -> WindOptions:
    """Checked options; those given as None keep their defaults."""
    try:
        return WindOptions(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = first_problem(error).replace("Value error, ", "")
        raise ScaleSplitError(f"Wind option {problem}.") from None
