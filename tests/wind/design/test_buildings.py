"""One site in every format, as exporters really write it, against its exact heights."""

import json

import numpy as np
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
import trimesh
import xarray
from hypothesis import given
from hypothesis import strategies as st

from scalesplit import ScaleSplitError
from scalesplit.wind.design.buildings.plan import Lattice
from scalesplit.wind.design.buildings.reading import read_buildings
from scalesplit.wind.design.buildings.triangles import highest
from scalesplit.wind.design.options import design_options

# West, south, east, north and height: a tower on a podium, a block round a courtyard, and a house.
BLOCKS = np.array(
    [
        (0, 0, 40, 30, 8),
        (4, 6, 20, 20, 45),
        (60, 0, 100, 10, 15),
        (60, 30, 100, 40, 15),
        (60, 10, 70, 30, 15),
        (90, 10, 100, 30, 15),
        (10, 50, 30, 64, 6),
    ],
    float,
)
UTM = np.array([500_000, 5_700_000])
MAP = Lattice(-20, -20, (110, 140))
EXACT = np.max(
    [
        top * np.outer((south < MAP.y) & (MAP.y < north), (west < MAP.x) & (MAP.x < east))
        for west, south, east, north, top in BLOCKS
    ],
    axis=0,
)


def box(west, south, east, north, top, base=0.0):
    return trimesh.creation.box(bounds=[(west, south, base), (east, north, top)]).triangles


def solids(*more):
    return np.concatenate([box(*block) for block in BLOCKS] + list(more))


def sheet(height):
    """A surface round the site, with a height for each x and y."""
    square = np.array([[(0, 0), (5, 0), (5, 5)], [(0, 0), (5, 5), (0, 5)]])
    corners = np.stack(np.mgrid[-40:140:5, -40:110:5], axis=-1).reshape(-1, 1, 1, 2) + square
    x, y = corners.reshape(-1, 3, 2).transpose(2, 0, 1)
    return np.stack([x, y, height(x, y) + 0.0 * x], axis=-1)


def read(path, **options):
    return read_buildings(path, design_options(**options))


def heights(plan, offset=(0, 0)):
    return plan.on(Lattice(MAP.west + offset[0], MAP.south + offset[1], MAP.shape))


@pytest.fixture
def mesh(tmp_path):
    def mesh(triangles, name="site.stl", kind=None, opening="", **options):
        faces = np.arange(3 * len(triangles)).reshape(-1, 3)
        path = tmp_path / name
        trimesh.Trimesh(triangles.reshape(-1, 3), faces, process=False).export(path, kind)
        path.write_bytes(opening.encode() + path.read_bytes())
        return read(path, **options)

    return mesh


WHOLE = solids()
FLOORS, ROOFS = (WHOLE[..., 2] == 0).all(axis=1), (WHOLE[..., 2] > 0).all(axis=1)
MESHES = {
    "closed": (WHOLE, {}),
    "text": (WHOLE, {"name": "SITE.STL", "kind": "stl_ascii"}),
    "without floors": (WHOLE[~FLOORS], {}),
    "inside out": (WHOLE[:, ::-1], {}),
    "on a sheet": (solids(sheet(lambda x, y: 0)), {}),
    "on a slab": (solids(box(-900, -900, 900, 900, 0, -5)), {}),
    "on a slab above the sea": (solids(box(-30, -30, 130, 90, 0, -1)) + np.array([0, 0, 35]), {}),
    "flush with its slab": (solids(box(0, 0, 100, 64, 0, -0.5)), {}),
    "above the sea": (WHOLE + np.array([0, 0, 412]), {}),
    "with a basement": (solids(box(0, 0, 40, 30, 0, -7)), {}),
    "with a pavement": (solids(box(-5, -5, 55, 70, 0.15)), {}),
    "with eaves": (solids(box(58.7, 2, 60, 38, 15, 14)), {}),
    "in millimetres": (1000 * WHOLE, {"units": "mm"}),
    "in feet that it names": (
        WHOLE / 0.3048,
        {"name": "a.obj", "opening": "# File units = feet\n"},
    ),
    "with y up": (WHOLE[..., [0, 2, 1]] * (1, 1, -1), {"name": "site.obj"}),
    "with y up, on a slab": (
        solids(box(-30, -30, 130, 90, 0, -1))[..., [0, 2, 1]] * (1, 1, -1),
        {},
    ),
    "as a wind-tunnel model": (
        WHOLE / 100,
        {"height": 0.02, "roughness": 3e-4, "reference_height": 0.2},
    ),
}


@pytest.mark.parametrize("form", MESHES)
def test_meshes_give_the_exact_heights(mesh, form):
    triangles, options = MESHES[form]
    np.testing.assert_allclose(heights(mesh(triangles, **options)), EXACT, atol=1e-3)


def test_a_mesh_keeps_its_utm_offset(mesh):
    plan = mesh(WHOLE + np.array([*UTM, 20]), crs="EPSG:32631")
    np.testing.assert_allclose(heights(plan, UTM), EXACT, atol=1e-3)
    assert plan.crs.to_epsg() == 32631


@pytest.mark.parametrize("missing", range(0, len(WHOLE), 5))
def test_a_missing_face_changes_nothing(mesh, missing):
    np.testing.assert_allclose(heights(mesh(np.delete(WHOLE, missing, axis=0))), EXACT, atol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_a_twentieth_of_the_faces_may_be_missing(mesh, seed):
    kept = np.random.default_rng(seed).random(len(WHOLE)) > 0.05
    built = heights(mesh(WHOLE[kept & ~FLOORS])) > 0
    assert (built != (EXACT > 0)).sum() < 0.03 * built.sum()


def test_a_text_file_that_was_cut_short_is_refused(tmp_path):
    solid = trimesh.creation.box((20, 20, 20)).export(file_type="stl_ascii")
    (tmp_path / "cut.stl").write_text(f"{solid}\n{solid[:900]}")
    with pytest.raises(ScaleSplitError, match="ends in the middle"):
        read(tmp_path / "cut.stl")


def test_walls_without_roofs_are_buildings_but_a_courtyard_stays_open(mesh):
    outer, inner = box(60, 0, 100, 40, 15), box(70, 10, 90, 30, 15)
    walls = np.concatenate([outer, inner, *(box(*BLOCKS[index]) for index in (0, 1, 6))])
    walls = walls[np.ptp(walls[..., 2], axis=1) > 0]
    np.testing.assert_allclose(heights(mesh(walls)), EXACT, atol=1e-3)


def test_a_concave_roof_far_from_the_origin_keeps_its_yard(tmp_path):
    outline = [(0, 0), (60, 0), (60, 50), (40, 50), (40, 20), (20, 20), (20, 50), (0, 50)]
    lines = [f"v {x + 0.4} {y + UTM[1] + 0.4} {z}" for z in (0, 20) for x, y in outline]
    lines += ["mtllib absent.mtl", "vn 0 0 1", "f " + " ".join(f"{n}//1" for n in range(9, 17))]
    lines += [f"f {n} {n % 8 + 1} {n % 8 + 9} {n + 8}" for n in range(1, 9)]
    (tmp_path / "u.obj").write_text("\r\n".join(lines))
    inside = shapely.contains_xy(shapely.Polygon(outline), MAP.x, MAP.y[:, None])
    np.testing.assert_allclose(heights(read(tmp_path / "u.obj"), (0, UTM[1])), 20 * inside)


def test_a_podium_is_no_ground_plate(mesh):
    plan = mesh(np.concatenate([box(*BLOCKS[0]), box(4, 6, 20, 20, 45, 8)]))
    assert sorted(np.unique(plan.heights)) == [0, 8, 45]


def test_a_gentle_slope_is_made_level(mesh):
    triangles = solids(sheet(lambda x, y: 0))
    triangles[..., 2] += 50 + 0.01 * triangles[..., 0]
    np.testing.assert_allclose(heights(mesh(triangles)), EXACT, atol=0.35)


BRIDGE = box(40, 5, 60, 15, 8, 5)


def test_the_user_decides_on_overhangs(mesh):
    assert heights(mesh(solids(BRIDGE), overhangs="solid"))[30, 70] == 8
    assert heights(mesh(solids(BRIDGE), overhangs="open"))[30, 70] == 0


@pytest.mark.parametrize(
    ("triangles", "message"),
    [
        (1000 * WHOLE, "--units mm"),
        (WHOLE / 100, "wind-tunnel model"),
        (solids(BRIDGE), r"overhangs.* x = [45]\d"),
        (solids(box(70, 10, 90, 20, 5, 4.8)), "overhangs"),
        (solids(BRIDGE[(BRIDGE[..., 2] == 8).all(axis=1)]), "overhangs"),
        (solids(sheet(lambda x, y: -0.1 * x)), "terrain"),
        (solids(sheet(lambda x, y: (9 - 0.25 * np.hypot(x - 70, y - 80)).clip(0))), "terrain"),
        (solids(box(120, 0, 150, 30, 30, 12)), "--ground-level"),
        (box(-10, 0, 10, 60, 10, -10), "--up y or --up z"),
        (sheet(lambda x, y: 0), "tall"),
    ],
)
def test_meshes_that_cannot_be_served_are_refused(mesh, triangles, message):
    with pytest.raises(ScaleSplitError, match=message):
        mesh(triangles)


@given(st.integers(0, 2**16))
def test_triangles_cover_the_cells_that_shapely_finds(seed):
    corners = np.random.default_rng(seed).uniform(-5, 25, (3, 2))
    lattice = Lattice(0, 0, (20, 17))
    top = highest(np.c_[corners, corners @ (2, -1)][None], lattice)
    x, y = np.meshgrid(lattice.x, lattice.y)
    inside = shapely.contains_xy(shapely.Polygon(corners), x, y)
    np.testing.assert_allclose(top, np.where(inside, 2 * x - y, np.nan), atol=1e-3)


def footprints(crs=None, offset=(0, 0)):
    """The block round the courtyard is one polygon with a hole."""
    boxes = shapely.box(*(BLOCKS[:, :4] + np.tile(offset, 2)).T)
    shapes = [*boxes[:2], shapely.union_all(boxes[2:6]), boxes[6]]
    if crs:
        transformer = pyproj.Transformer.from_crs(32631, crs, always_xy=True)
        shapes = shapely.transform(shapes, transformer.transform, interleaved=False)
    return shapes


def geojson(path, shapes, properties):
    features = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": named}
        for shape, named in zip(shapes, properties, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def geopackage(path, crs, tops, layer="site"):
    shapes = shapely.to_wkb(footprints(crs, UTM))
    pyogrio.raw.write(
        path, shapes, [tops], ["Height"], layer=layer, geometry_type="Polygon", crs=f"EPSG:{crs}"
    )
    return path


TOPS = np.array([8.0, 45, 15, 6])


def test_openstreetmap_footprints_in_degrees(tmp_path):
    tags = [{"height": "8 m"}, {"height": "45,0", "min_height": "8"}, {"building:levels": "5"}, {}]
    shapes = [*footprints(4326, UTM), shapely.Point(3, 51)]
    path = geojson(tmp_path / "site.geojson", shapes, [*tags, {"natural": "tree"}])
    with pytest.raises(ScaleSplitError, match="1 of the 4 footprints"):
        read(path)
    plan = read(path, default_height=6)
    np.testing.assert_allclose(heights(plan, UTM), EXACT)
    assert plan.crs.to_epsg() == 32631


@pytest.mark.parametrize("offset", [(0, 0), UTM])
def test_geojson_in_metres(tmp_path, offset):
    path = geojson(tmp_path / "a.json", footprints(None, offset), [{"height": top} for top in TOPS])
    np.testing.assert_allclose(heights(read(path), offset), EXACT)


@pytest.mark.parametrize("crs", [32631, 3857])
def test_a_geopackage_is_read_in_true_metres(tmp_path, crs):
    plan = read(geopackage(tmp_path / "site.gpkg", crs, TOPS))
    np.testing.assert_allclose(heights(plan, UTM), EXACT)


def test_ambiguous_footprints_are_refused(tmp_path):
    path = geopackage(tmp_path / "site.gpkg", 32631, TOPS)
    geopackage(path, 32631, 2 * TOPS, "option")
    with pytest.raises(ScaleSplitError, match="--layer"):
        read(path)
    assert read(path, layer="option").heights.max() == 90
    with pytest.raises(ScaleSplitError, match="--units ft"):
        read(geopackage(tmp_path / "feet.gpkg", 2263, TOPS))
    raised = [{"height": top, "min_height": 5.0 * (top == 15)} for top in TOPS]
    with pytest.raises(ScaleSplitError, match="overhangs"):
        read(geojson(tmp_path / "raised.geojson", footprints(), raised))


def geotiff(path, values, nodata=None):
    """With cells of half a metre, and its first row in the north."""
    fine = np.kron(values, np.ones((2, 2)))[::-1]
    corner = rasterio.Affine(0.5, 0, UTM[0] - 20, 0, -0.5, UTM[1] + 90)
    with rasterio.open(
        path, "w", "GTiff", *fine.shape[::-1], 1, "EPSG:32631", corner, "float32", nodata
    ) as file:
        file.write(fine, 1)
    return path


@pytest.mark.parametrize(
    ("values", "nodata"),
    [
        (EXACT, None),
        (EXACT, 0),
        (EXACT + 12, None),
        (np.where(EXACT > 0, EXACT, -9999), None),
        (np.where(MAP.x > -10, EXACT + 230, 65535), 65535),
    ],
)
def test_geotiff_heights_and_surface_models(tmp_path, values, nodata):
    plan = read(geotiff(tmp_path / "site.tif", values, nodata))
    np.testing.assert_allclose(heights(plan, UTM), EXACT)


def test_netcdf_is_placed_by_its_coordinates(tmp_path):
    coordinates = {"x": ("x", (MAP.x + 300) / 1000, {"units": "km"}), "y": MAP.y / 1000}
    tops = xarray.Variable(("y", "x"), EXACT / 0.3048, {"units": "feet"})
    data = xarray.Dataset({"building_height": tops, "kind": 0 * tops}, coordinates)
    data.isel(y=slice(None, None, -1)).transpose().to_netcdf(tmp_path / "site.nc")
    np.testing.assert_allclose(heights(read(tmp_path / "site.nc"), (300, 0)), EXACT, atol=1e-4)


def test_an_array_needs_its_cell_and_flat_ground(tmp_path):
    np.save(path := tmp_path / "site.npy", EXACT[::2, ::2])
    with pytest.raises(ScaleSplitError, match="--cell"):
        read(path)
    np.testing.assert_allclose(heights(read(path, cell=2), (20, 20)), EXACT)
    np.save(path, EXACT + 0.08 * MAP.x + 30)
    with pytest.raises(ScaleSplitError, match="terrain"):
        read(path, cell=1)


@pytest.mark.parametrize("content", [b"", b"nonsense\n" * 30, bytes(range(256))])
@pytest.mark.parametrize("suffix", ["stl", "obj", "geojson", "gpkg", "tif", "nc", "npy", "dwg"])
def test_broken_files_are_named(tmp_path, suffix, content):
    (path := tmp_path / f"broken.{suffix}").write_bytes(content)
    with pytest.raises(ScaleSplitError, match="broken"):
        read(path)
