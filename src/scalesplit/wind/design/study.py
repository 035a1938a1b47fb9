"""The wind study of a design, from its files to its page."""

from pathlib import Path
from typing import Any

from scalesplit.errors import ScaleSplitError
from scalesplit.files import user_path
from scalesplit.progress import note
from scalesplit.wind.design.assessment import WindAssessment
from scalesplit.wind.design.flow import compute_flow
from scalesplit.wind.design.options import design_options
from scalesplit.wind.design.outputs import check_folder, write_study
from scalesplit.wind.design.probes import locate_probes, probe_files
from scalesplit.wind.design.results import gather
from scalesplit.wind.design.site import Site
from scalesplit.wind.design.winds import choose_winds

# Cells times directions. The maps take about 60 bytes for each.
MOST_VALUES = 20_000_000


def assess_wind(
    buildings: str | Path, out: str | Path | None = None, *, overwrite: bool = False, **given: Any
) -> WindAssessment:
    """Map the pedestrian wind round the buildings in a file, and write the study to `out`.

    The keywords are the options of `scalesplit wind`; docs/wind-site.md describes them.
    """
    options, path = design_options(**given), user_path(buildings)
    folder = None if out is None else user_path(out)
    inputs = [path, options.before, options.weather, *probe_files(options)]
    if folder is not None:
        check_folder(folder, inputs, overwrite=overwrite)
    site = Site.read(path, options)
    winds = choose_winds(options, site.latitude)
    probes = locate_probes(site, options)
    if site.lattice.size * len(winds.directions) > MOST_VALUES:
        raise ScaleSplitError(
            f"A map of {site.lattice.size:,} cells has room for {MOST_VALUES // site.lattice.size} "
            "directions; ask for fewer with --sectors, or cut the site down."
        )
    for line in [site.describe(), *site.notes, *winds.notes]:
        note(line)
    after, before, accuracy = compute_flow(site, winds, options)
    maps = gather(site, winds, after, before, options)
    del after, before
    study = WindAssessment(site, winds, options, maps, probes, accuracy)
    if folder is not None:
        # A simulation takes long enough for the folder to change.
        write_study(study, folder, check_folder(folder, inputs, overwrite=overwrite))
    return study
