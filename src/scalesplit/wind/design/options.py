"""What a design's wind study is asked, as given in Python or on the command line."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from scalesplit.errors import ScaleSplitError
from scalesplit.files import user_path
from scalesplit.settings import Settings, first_problem
from scalesplit.wind.climate.criteria import CRITERIA, Criterion
from scalesplit.wind.climate.units import SPEED_UNITS, compass_degrees, speed_unit
from scalesplit.wind.climate.weather import STATION_ROUGHNESS
from scalesplit.wind.design.buildings.lengths import LENGTH_UNITS, length_unit

# In metres. Pedestrians who are shorter than this stand in a scale model.
MODEL_HEIGHT = 0.2
MOST_DIRECTIONS = 72


def _directions(value: Any) -> list[float]:
    """Degrees or compass points. Where semicolons separate them, commas are decimal marks."""
    directions = []
    for text in map(str, [value] if isinstance(value, str | int | float) else value):
        for word in re.split("[,;]", text.replace(",", ".") if ";" in text else text):
            degrees = compass_degrees(word)
            if degrees is None and re.fullmatch(r"\s*-?\d+(\.\d*)?\s*°?\s*", word):
                degrees = float(word.replace("°", ""))
            if degrees is None or abs(degrees) > 360:
                raise ValueError(f"give degrees or compass points, such as 270 or W; not '{word}'")
            directions.append(degrees % 360)
    return list(dict.fromkeys(directions))


def _criterion(value: str) -> str:
    typed = re.sub(r"[\W_]", "", str(value).lower())
    matches = [name for name in CRITERIA if typed and typed in name.replace("-", "")]
    if "london" in typed:
        return "city-of-london"
    if len(matches) != 1:
        raise ValueError(f"choose from {', '.join(CRITERIA)}")
    return matches[0]


def _length_unit(value: str) -> str:
    if not (unit := length_unit(value)):
        raise ValueError(f"choose from {', '.join(LENGTH_UNITS)}")
    return unit


def _speed_unit(value: str) -> str:
    if not (unit := speed_unit("--weather-units", value)):
        raise ValueError(f"choose from {', '.join(SPEED_UNITS)}")
    return unit


Positive = Annotated[float, Field(gt=0)]
Lower = BeforeValidator(lambda value: str(value).strip().lower())
File = Annotated[Path, AfterValidator(user_path)]


class DesignOptions(Settings):
    """See docs/wind-site.md. Lengths are in metres, speeds in m/s and angles in degrees."""

    before: File | None = None
    units: Annotated[str, BeforeValidator(_length_unit)] | None = None
    up: Annotated[Literal["y", "z"], Lower] | None = None
    north: float | None = None
    crs: str | None = None
    ground_level: float | None = None
    overhangs: Annotated[Literal["solid", "open"], Lower] | None = None
    layer: str | None = None
    height_field: str | None = None
    default_height: Positive | None = None
    cell: Positive | None = None

    weather: File | None = None
    direction: Annotated[
        tuple[float, ...], BeforeValidator(_directions), Field(max_length=MOST_DIRECTIONS)
    ] = ()
    sectors: Annotated[int, Field(ge=4, le=MOST_DIRECTIONS)] | None = None
    speed: Annotated[float, Field(gt=0, le=100)] | None = None
    reference_height: Positive | None = None
    roughness: Positive | None = None
    station_roughness: Positive = STATION_ROUGHNESS
    weather_units: Annotated[str, BeforeValidator(_speed_unit)] | None = None

    height: Positive | None = None
    criterion: Annotated[str, BeforeValidator(_criterion)] = "city-of-london"
    season: Annotated[str, Lower] | None = None
    hours: str | None = None
    probes: tuple[str, ...] | dict[str, tuple[float, float]] = ()

    model: File | None = None
    simulate: bool = False

    @property
    def criteria(self) -> Criterion:
        return CRITERIA[self.criterion]

    @property
    def pedestrian_height(self) -> float:
        return self.height or self.criteria.height

    @property
    def scale(self) -> float:
        """How much a wind-tunnel model is enlarged while it is read; 1 for a real site."""
        return 2 / self.pedestrian_height if self.pedestrian_height < MODEL_HEIGHT else 1.0


def design_options(**given: Any) -> DesignOptions:
    """Checked options; those given as None keep their defaults."""
    given = {name: value for name, value in given.items() if value is not None}
    if isinstance(given.get("probes"), str | Path):
        given["probes"] = [str(given["probes"])]
    try:
        options = DesignOptions(**given)
    except ValidationError as error:
        name, _, problem = first_problem(error).replace("Value error, ", "").partition(": ")
        flag = name.partition(".")[0].replace("_", "-")
        raise ScaleSplitError(f"--{flag}: {problem}.") from None
    if options.simulate and options.model:
        raise ScaleSplitError("Give --model or --simulate, not both.")
    for name in ("season", "hours", "station_roughness", "weather_units"):
        if name in given and options.weather is None:
            raise ScaleSplitError(f"--{name.replace('_', '-')} needs --weather.")
    if options.scale != 1 and not (options.roughness and options.reference_height):
        raise ScaleSplitError(
            f"A --height of {options.height:g} m means a scale model; give --roughness and "
            "--reference-height at the same scale."
        )
    return options
