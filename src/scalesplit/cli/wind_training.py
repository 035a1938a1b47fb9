"""The `train-wind` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scalesplit.errors import ScaleSplitError


def train_wind(
    out: Annotated[Path, Option(help="The folder for the model.", metavar="RUN")],
    studies: Annotated[
        list[Path] | None,
        Argument(help="Folders from `wind --simulate`, or files laid out like their wind.nc."),
    ] = None,
    start: Annotated[
        Path | None, Option(help="Fine-tune this model, not the shipped one.", metavar="RUN")
    ] = None,
    from_scratch: Annotated[bool, Option("--from-scratch", help="Start from no model.")] = False,
    rebuild: Annotated[
        Path | None,
        Option(help="Make the shipped model again; its simulations are kept here.", metavar="DIR"),
    ] = None,
    updates: Annotated[
        int | None, Option(help="Training steps; about six take a second.", min=1)
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a model in --out.")] = False,
) -> None:
    """Fit the model of `scalesplit wind` to your own simulations."""
    if bool(studies) == (rebuild is not None):
        raise ScaleSplitError("Give either simulations to learn from, or --rebuild DIR.")
    if start and (from_scratch or rebuild):
        raise ScaleSplitError("--start goes with neither --from-scratch nor --rebuild.")
    from scalesplit.files import refuse_existing, user_path
    from scalesplit.wind.design.extras import library
    from scalesplit.wind.pedestrian.learning import training
    from scalesplit.wind.pedestrian.learning.studies import split_studies
    from scalesplit.wind.pedestrian.model import CARD, WEIGHTS, load_model

    out = user_path(out)
    for name in (CARD, WEIGHTS):
        refuse_existing(out / name, overwrite=overwrite)
    first = None if from_scratch or rebuild else load_model(start)
    examples = split_studies(studies) if studies else ([], [])
    out.mkdir(parents=True, exist_ok=True)
    if rebuild:
        library("shapely", "Drawing the districts")
        model = training.rebuild_model(user_path(rebuild), updates=updates)
    else:
        model = training.train_model(*examples, updates=updates, start=first)
    model.save(out)
    for name, value in model.errors.items():
        print(f"{name}: {value:.3g}")
