import numpy as np
import pytest
import xarray
from toy_models import Damped
from toy_town import GRID, block, town

from scalesplit import ScaleSplitError, open_dataset, predict_to_file
from scalesplit.grid.regions import whole
from scalesplit.workflows.convert import convert

X, Y, _ = map(np.array, GRID.coordinates)
MOVED = block(slice(6, 9), slice(1, 4), 4)
HEIGHTS = xarray.DataArray(8.0 * MOVED[..., 0], {"x": X, "y": Y}, name="height")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return convert(town(), tmp_path_factory.mktemp("town") / "town.h5")


def solids(path, folder, heights, flag="buildings"):
    if isinstance(heights, dict):
        np.savez(file := folder / "map.npz", **heights)
    else:
        heights.to_netcdf(file := folder / "map.nc")
    data = open_dataset(path, mask=file if flag == "mask" else None)
    options = {"buildings": file} if flag == "buildings" else {}
    out = predict_to_file(Damped(open_dataset(path)), data, folder / "out.h5", steps=1, **options)
    return open_dataset(out).read_static(whole(GRID.shape))[0]


@pytest.mark.parametrize("flag", ["buildings", "mask"])
@pytest.mark.parametrize(
    ("heights", "shift"),
    [
        (HEIGHTS[:, ::-1].T, 0),
        (HEIGHTS.assign_coords(x=X + 8), 2),
        (HEIGHTS.reindex(x=np.arange(90.5, 160), y=np.arange(39.5, 0, -1), method="nearest"), 0),
        (HEIGHTS[5:10, :5].where(HEIGHTS > 0), 0),
        (HEIGHTS[:, ::-1].rename(x="easting", y="northing"), 0),
        (HEIGHTS[:, ::-1].T.rename("buildings_2d"), 0),
        ((HEIGHTS / 0.3048).assign_attrs(units="ft"), 0),
        ({"height": HEIGHTS.values[:, ::-1], "x": X - 4, "y": Y[::-1]}, -1),
    ],
)
def test_a_height_map_is_placed_by_its_coordinates(path, tmp_path, heights, shift, flag):
    np.testing.assert_array_equal(solids(path, tmp_path, heights, flag), np.roll(MOVED, shift, 0))


@pytest.mark.parametrize("flag", ["buildings", "mask"])
@pytest.mark.parametrize(
    ("heights", "message"),
    [
        (15 * HEIGHTS, "under the (grid's )?lid"),
        (1.95 * HEIGHTS, "under the lid"),
        (1.7 * HEIGHTS, "too little room"),
        (HEIGHTS + 4, "datum"),
        (HEIGHTS - 5, "datum"),
        ((HEIGHTS + 4).where(HEIGHTS.x + HEIGHTS.y > 110), "datum"),
        (xarray.DataArray(np.roll(MOVED, 2, 2) | (np.arange(8) < 2), dims=list("xyz")), "datum"),
        (HEIGHTS.assign_coords(x=X + 48), "outside the grid"),
        (HEIGHTS.assign_coords(x=X + 32), "no building within"),
    ],
)
def test_buildings_that_cannot_be_right_are_refused(path, tmp_path, heights, message, flag):
    with pytest.raises(ScaleSplitError, match=message):
        solids(path, tmp_path, heights, flag)


def test_a_doubtful_map_is_taken_where_the_flow_bears_it_out(tmp_path):
    solid = block(levels=8)
    solid[..., :2] = True
    data = convert(town(solids=[solid]), tmp_path / "town.h5")
    np.save(tmp_path / "map.npy", np.where(solid[..., -1], 99.0, 4.0))
    found = open_dataset(data, mask=tmp_path / "map.npy").read_static(whole(GRID.shape))[0]
    np.testing.assert_array_equal(found, solid)


def test_new_buildings_keep_the_data_s_floor(tmp_path):
    floor = np.arange(8) == 0
    data = convert(town(solids=[block() | floor]), tmp_path / "town.h5")
    np.testing.assert_array_equal(solids(data, tmp_path, HEIGHTS), MOVED | floor)
