"""The simulated districts behind the shipped model. Whole districts are held out."""

from pathlib import Path

from scalesplit.progress import track
from scalesplit.wind.pedestrian.learning.districts import RESOLUTION, District, draw_district
from scalesplit.wind.pedestrian.learning.examples import Example
from scalesplit.wind.pedestrian.les.averaging import AVERAGING, simulate_roofs
from scalesplit.wind.pedestrian.les.mesh import LEVELS, Mesh
from scalesplit.wind.pedestrian.similarity import SAMPLES, TurnedSite

# Learning averages noise away, so more districts serve it better than longer simulations do.
# These are the averaging times of the first training districts, and of those after them.
FIRST_DISTRICTS, FIRST_AVERAGING, LATER_AVERAGING = 18, 300.0, 180.0
WEST = 270.0
# Three in four of the later training districts are drawn again until their mesh is this small.
MOST_CELLS = 450_000
REDRAW = 100_000
# Among the first districts, one in ten is for validation and one for the test.
HELD_OUT_BELOW = 60


def part_of(number: int) -> str:
    if number >= HELD_OUT_BELOW:
        return "training"
    return {8: "validation", 9: "test"}.get(number % 10, "training")


def example_path(folder: Path, number: int, *, changed: bool = False) -> Path:
    return folder / f"district-{number:04}{'-changed' * changed}.npz"


def choose_district(number: int) -> District:
    part = part_of(number)
    any_size = part != "training" or number < FIRST_DISTRICTS or number % 4 == 0
    while True:
        district = draw_district(number, with_change=part == "test")
        mesh = Mesh.around(district.site.heights[::SAMPLES, ::SAMPLES].T / RESOLUTION)
        if any_size or len(mesh.x) * len(mesh.y) * len(mesh.z) <= MOST_CELLS:
            return district
        number += REDRAW


def simulate_districts(folder: Path, count: int) -> None:
    """Simulate what `folder` still lacks. Each test district is also run with a changed tower."""
    for number in track(range(count), "Simulating districts", count):
        part = part_of(number)
        short = FIRST_AVERAGING if number < FIRST_DISTRICTS else LATER_AVERAGING
        duration = short if part == "training" else AVERAGING
        for changed in (False, True)[: 1 + (part == "test")]:
            path = example_path(folder, number, changed=changed)
            if path.exists():
                continue
            district = choose_district(number)
            site = district.changed if changed and district.changed else district.site
            roofs = TurnedSite(site, WEST, RESOLUTION).roofs
            roughness = district.roughness / RESOLUTION
            statistics = simulate_roofs(roofs, roughness, seed=number, duration=duration)
            Example(roofs, roughness, LEVELS, statistics).save(path)


def load_part(folder: Path, count: int, part: str, *, changed: bool = False) -> list[Example]:
    numbers = [number for number in range(count) if part_of(number) == part]
    return [Example.load(example_path(folder, number, changed=changed)) for number in numbers]
