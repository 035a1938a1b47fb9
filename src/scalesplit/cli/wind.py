"""The `wind` command."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from scalesplit.cli.option_groups import Group, with_option_group
from scalesplit.cli.options import Overwrite
from scalesplit.progress import note

# All by their names in `DesignOptions`.
_WIND: Group = {
    "weather": ("--weather", Path, "FILE", "An EPW file, an hourly CSV file or a wind rose."),
    "direction": ("--direction", list[str], "DEGREES", "Where a wind comes from, as 270 or W."),
    "sectors": ("--sectors", int, "N", "How many directions to compute (default 16)."),
    "speed": ("--speed", float, "U", "The approach speed in m/s (default: the weather's, or 5)."),
    "reference_height": (
        "--reference-height",
        float,
        "Z",
        "The height of --speed and of the weather's speeds (default 10).",
    ),
    "roughness": ("--roughness", float, "Z0", "Roughness length round the site (default 0.3)."),
    "station_roughness": (
        "--station-roughness",
        float,
        "Z0",
        "That at the station (default 0.03).",
    ),
    "weather_units": ("--weather-units", str, "UNIT", "m/s, km/h, knots or mph, if unnamed."),
}
_ASSESSMENT: Group = {
    "height": ("--height", float, "METRES", "Pedestrian height (default 1.5; 1.75 for nen-8100)."),
    "criterion": ("--criterion", str, "NAME", "city-of-london (default), lawson-lddc or nen-8100."),
    "season": ("--season", str, "NAME", "A season, year, worst, or months such as may-sep."),
    "hours": ("--hours", str, "FROM-TO", "Judge comfort in these hours only, such as 8-20."),
    "before": ("--before", Path, "BUILDINGS", "The existing site, to map the change from."),
    "probes": ("--probe", list[str], "NAME=X,Y", "A place to report, or a CSV file of places."),
}
_BUILDINGS: Group = {
    "units": ("--units", str, "UNIT", "m, mm, cm, ft or in, if the file does not say."),
    "up": ("--up", str, "AXIS", "z or y: a mesh's vertical axis."),
    "north": ("--north", float, "DEGREES", "Compass bearing of +y, if the site is turned."),
    "crs": ("--crs", str, "EPSG:N", "The coordinate system, if the file does not say."),
    "ground_level": ("--ground-level", float, "Z", "The ground's level in the file."),
    "overhangs": ("--overhangs", str, "HOW", "solid fills the space beneath; open removes them."),
    "layer": ("--layer", str, "NAME", "The GeoPackage layer with the footprints."),
    "height_field": ("--height-field", str, "NAME", "The attribute or variable with the heights."),
    "default_height": ("--default-height", float, "METRES", "For footprints without a height."),
    "cell": ("--cell", float, "METRES", "The cell of a height map without coordinates."),
}


def _with_groups(command: Callable[..., None]) -> Callable[..., None]:
    command = with_option_group(command, "winds", _WIND, "Wind")
    command = with_option_group(command, "assessment", _ASSESSMENT, "Assessment")
    return with_option_group(command, "reading", _BUILDINGS, "Reading buildings")


@_with_groups
def wind(
    buildings: Annotated[
        Path,
        Argument(
            help="STL, OBJ, GeoJSON, GeoPackage, GeoTIFF, NetCDF or .npy.", show_default=False
        ),
    ],
    out: Annotated[Path, Option(help="The folder to write.", metavar="DIR", show_default=False)],
    winds: dict[str, Any],
    assessment: dict[str, Any],
    reading: dict[str, Any],
    model: Annotated[
        Path | None, Option(help="Use a wind model of your own.", metavar="RUN")
    ] = None,
    simulate: Annotated[
        bool, Option("--simulate", help="Run the large-eddy simulation in place of the model.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Map the pedestrian wind round a design, with its comfort and safety classes."""
    from scalesplit.wind.design.outputs import PAGE
    from scalesplit.wind.design.study import assess_wind

    options = winds | assessment | reading
    study = assess_wind(
        buildings, out, model=model, simulate=simulate, overwrite=overwrite, **options
    )
    print("\n".join(study.summary))
    note(f"Page: {out / PAGE}")
