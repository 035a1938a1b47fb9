"""A study's files. They replace only those of an earlier study, and only once all are written."""

import importlib.util
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np
import pandas

from scalesplit.errors import ScaleSplitError
from scalesplit.files import require_space, staged
from scalesplit.progress import note
from scalesplit.report.content import Table
from scalesplit.report.export import as_csv
from scalesplit.wind.design.assessment import WindAssessment
from scalesplit.wind.design.extras import INSTALL
from scalesplit.wind.design.page import render_page
from scalesplit.wind.design.places import speed_table
from scalesplit.wind.design.results import average

MAPS, PAGE = "wind.nc", "wind.html"
# The attribute of wind.nc that lists the study's files.
LISTING = "scalesplit_files"
RASTERS = ("mean_speed", "gust_speed", "comfort_class", "safety_class", "comfort_change")
TABLES = ("comfort", "safety", "spots", "probes")
NAMES = {
    MAPS,
    PAGE,
    "wind_map.csv",
    "wind_probe_speeds.csv",
    *(f"wind_{name}.csv" for name in TABLES),
    *(f"{name}.tif" for name in RASTERS),
}


def check_folder(folder: Path, inputs: Iterable[Path | None], *, overwrite: bool) -> list[Path]:
    """Stop before any work is done if a file would be lost. Returns an earlier study's files."""
    if blocking := next((one for one in (folder, *folder.parents) if one.is_file()), None):
        raise ScaleSplitError(f"{blocking} is a file; give the name of a folder to write to.")
    if not os.access(next(one for one in (folder, *folder.parents) if one.exists()), os.W_OK):
        raise ScaleSplitError(f"You may not write to {folder}; choose another --out.")
    present = [folder / name for name in sorted(NAMES) if (folder / name).exists()]
    listed = _listed(folder / MAPS)
    for path in present:
        if path.name not in listed or not path.is_file():
            raise ScaleSplitError(
                f"{path} was not written by `scalesplit wind`; move it, or choose another --out."
            )
        if any(one is not None and one.exists() and path.samefile(one) for one in inputs):
            raise ScaleSplitError(f"{path} is an input; choose another --out.")
    if present and not overwrite:
        raise ScaleSplitError(f"{folder} holds a study; choose another --out or pass --overwrite.")
    return present


def write_study(study: WindAssessment, folder: Path, earlier: list[Path]) -> None:
    # The rasters and tables repeat less than half of the maps.
    require_space(folder, 1.5 * study.maps.nbytes)
    writers: dict[str, Callable[[Path], object]] = {
        PAGE: lambda path: path.write_bytes(render_page(study).encode(errors="replace")),
        "wind_map.csv": partial(_write_map, study),
    }
    tables = {name: study.tables[name] for name in TABLES if name in study.tables}
    if study.probes:
        tables["probe_speeds"] = speed_table(study.probes, study.maps)
    writers |= {f"wind_{name}.csv": partial(_write_table, table) for name, table in tables.items()}
    if importlib.util.find_spec("rasterio"):
        rasters = [name for name in RASTERS if name in study.maps]
        writers |= {f"{name}.tif": partial(_write_raster, study, name) for name in rasters}
    else:
        note(f"No GeoTIFF files were written, since they need rasterio: {INSTALL}.")
    # The last file is renamed first, so wind.nc vouches for every other.
    writers[MAPS] = partial(_write_maps, study, [*writers, MAPS])
    with ExitStack() as files:
        for name, write in writers.items():
            write(files.enter_context(staged(folder / name)))
    for path in earlier:
        if path.name not in writers:
            path.unlink(missing_ok=True)


def _listed(path: Path) -> list[str]:
    if not path.is_file():
        return []
    try:
        with netCDF4.Dataset(path) as file:
            return str(getattr(file, LISTING, "")).split()
    except OSError:
        return []


def _write_maps(study: WindAssessment, names: list[str], path: Path) -> None:
    notes = " ".join([*study.notes, *study.accuracy]).encode(errors="replace").decode()
    maps = study.maps.assign_attrs({LISTING: " ".join(names), "comment": notes})
    whole = {"dtype": "int8", "_FillValue": -128}
    encoding = {name: whole for name in map(str, maps) if "class" in name or "change" in name}
    maps.to_netcdf(path, engine="netcdf4", encoding=encoding)


def _write_table(table: Table, path: Path) -> None:
    path.write_bytes(as_csv(table))


def _write_map(study: WindAssessment, path: Path) -> None:
    """A row for each cell of open ground."""
    maps, site = study.maps, study.site
    rows, columns = np.nonzero(site.open)
    table = {"x": site.lattice.x.round(6)[columns], "y": site.lattice.y.round(6)[rows]}
    for name in map(str, maps):
        if name in ("mean_speed", "gust_speed", "mean_speed_before", "gust_speed_before"):
            table[name] = average(maps, name)[site.open].astype(float).round(3)
        elif maps[name].dims == ("y", "x") and "height" not in name:
            table[name] = pandas.array(maps[name].values[site.open], "Int8")
    # Formatting each distinct value once is several times as fast.
    pandas.DataFrame(table).astype("category").to_csv(path, index=False)


def _write_raster(study: WindAssessment, name: str, path: Path) -> None:
    import rasterio

    lattice, values = study.site.lattice, study.maps[name]
    rows, columns = lattice.shape
    bands = values.values.reshape(-1, rows, columns)[:, ::-1]
    top = lattice.south + rows * lattice.cell
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=columns,
        height=rows,
        count=len(bands),
        dtype="float32",
        nodata=np.nan,
        crs=study.site.crs and study.site.crs.to_wkt(),
        transform=rasterio.Affine(lattice.cell, 0, lattice.west, 0, -lattice.cell, top),
        interleave="band",
        compress=None if "speed" in name else "deflate",
    ) as file:
        file.write(bands)
        file.update_tags(
            **{
                key: values.attrs[key]
                for key in ("long_name", "units", "flag_meanings")
                if key in values.attrs
            }
        )
        if "direction" in values.dims:
            file.descriptions = [f"wind from {one:g} degrees" for one in study.winds.directions]
