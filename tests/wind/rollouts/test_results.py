import errno
import json
from pathlib import Path

import pandas
import pytest
import xarray
from toy_models import Damped
from toy_town import GRID, neutral_town, town

from scalesplit import Grid, ScaleSplitError, open_dataset, predict_wind
from scalesplit.workflows.convert import convert

UTM = Grid.uniform(GRID.shape, GRID.spacing, False, (512345.625, 5712345.125, 1.0))
DATA = neutral_town(grid=UTM)


def written(out, **options):
    return predict_wind(Damped(DATA), DATA, out, steps=2, **options)


def test_utm_coordinates_keep_their_digits(tmp_path):
    table, maps = (
        pandas.read_csv(written(tmp_path / "a.csv")),
        xarray.load_dataset(written(tmp_path / "a.nc")),
    )
    assert tuple(table.y.unique()) == tuple(maps.y.values) == UTM.coordinates[1]
    assert tuple(table.x.unique()) == tuple(maps.x.values) == UTM.coordinates[0]
    assert json.loads(table.scalesplit_prediction[0]) == json.loads(maps.scalesplit_prediction)


def test_vtk_shows_a_box(tmp_path):
    from vtkmodules.vtkIONetCDF import vtkNetCDFCFReader

    reader = vtkNetCDFCFReader()
    reader.SetFileName(str(written(tmp_path / "a.nc")))
    reader.UpdateMetaData()
    reader.SetDimensions("(y, x)")
    reader.Update()
    (west, *_, east), (south, *_, north), _ = UTM.coordinates
    assert reader.GetOutputDataObject(0).GetBounds()[:4] == pytest.approx(
        (west, east, south, north), abs=2.1
    )


@pytest.mark.parametrize("name", ["a.nc", "a.csv"])
def test_statistics_never_join_the_data(tmp_path, name):
    convert(town(), tmp_path / "town.nc")
    written(tmp_path / name)
    data = open_dataset(tmp_path)
    assert (data.trajectory_count, data.frame_count(), data.prediction) == (1, 8, None)
    with pytest.raises(ScaleSplitError, match="input folder"):
        predict_wind(Damped(data), data, tmp_path / f"b{name}")


@pytest.mark.parametrize("name", ["a.nc", "a.csv"])
def test_only_our_own_files_are_replaced_and_only_by_whole_ones(tmp_path, monkeypatch, name):
    before = written(ours := tmp_path / name).read_bytes()
    with pytest.raises(ScaleSplitError, match="--overwrite"):
        written(ours)
    written(ours, overwrite=True)
    theirs = tmp_path / f"their_{name}"
    theirs.write_bytes(b"CDF\x01" if name == "a.nc" else b"x,y,measured\n")
    with pytest.raises(ScaleSplitError, match="not written by scalesplit"):
        written(theirs, overwrite=True)

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    monkeypatch.setattr(pandas.DataFrame, "to_csv", full)
    with pytest.raises(ScaleSplitError, match="disk is full"):
        written(ours, overwrite=True)
    assert len(ours.read_bytes()) == len(before)
    assert set(tmp_path.iterdir()) == {ours, theirs}
