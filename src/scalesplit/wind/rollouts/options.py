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

# The City of London's Lawson criteria (2019): speeds in m/s, each exceeded 5% of the time at most.
LONDON_THRESHOLDS = (2.5, 4.0, 6.0, 8.0)
LONDON_NAMES = ("frequent sitting", "occasional sitting", "standing", "walking", "uncomfortable")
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
    thresholds: Annotated[
        tuple[Positive, ...], BeforeValidator(_items), Field(min_length=1, max_length=12)
    ] = LONDON_THRESHOLDS
    exceedance: Annotated[float, BeforeValidator(_percent), Field(gt=0, lt=100)] = 5.0
    peak_factor: Annotated[float, Field(ge=0)] = 3.5
    gust_ratio: Positive = 1.85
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
    def class_names(self) -> list[str]:
        """From the calmest class to the windiest."""
        names = [f"up to {speed:g} m/s" for speed in self.thresholds]
        names.append(f"over {self.thresholds[-1]:g} m/s")
        if self.thresholds == LONDON_THRESHOLDS and self.exceedance == 5:
            return [f"{use} ({name})" for use, name in zip(LONDON_NAMES, names, strict=True)]
        return names


def wind_options(**given: Any) -> WindOptions:
    """Checked options; those given as None keep their defaults."""
    try:
        return WindOptions(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = first_problem(error).replace("Value error, ", "")
        raise ScaleSplitError(f"Wind option {problem}.") from None
