"""The simulated districts behind the shipped model. Whole districts are held out."""

from dataclasses import replace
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
# Those are simulated again, with a seed that is larger by this.
OTHER_EDDIES = 1000
# Drafts are further training districts, whose cells are so wide that they cost an eighth as much.
DRAFT_CELL, DRAFT_AVERAGING = 2, 300.0
FIRST_DRAFT = 10_000


def part_of(number: int) -> str:
    if number >= HELD_OUT_BELOW:
        return "training"
    return {8: "validation", 9: "test"}.get(number % 10, "training")


def example_path(folder: Path, number: int, *, changed: bool = False, again: bool = False) -> Path:
    return folder / f"district-{number:04}{'-changed' * changed}{'-again' * again}.npz"


def choose_district(number: int) -> District:
    part = part_of(number)
    any_size = part != "training" or not FIRST_DISTRICTS <= number < FIRST_DRAFT or number % 4 == 0
    while True:
        district = draw_district(number, with_change=part == "test")
        mesh = Mesh.around(district.site.heights[::SAMPLES, ::SAMPLES].T / RESOLUTION)
        if any_size or len(mesh.x) * len(mesh.y) * len(mesh.z) <= MOST_CELLS:
            return district
        number += REDRAW


def simulate_districts(folder: Path, count: int, drafts: int) -> None:
    """Simulate what `folder` still lacks. Each test district is also run with a changed tower."""
    runs = [
        (number, changed, again)
        for number in _numbers(count, drafts)
        for changed in (False, True)[: 1 + (part_of(number) == "test")]
        for again in (False, True)[: 1 + (part_of(number) != "training")]
    ]
    for number, changed, again in track(runs, "Simulating districts", len(runs)):
        path = example_path(folder, number, changed=changed, again=again)
        if not path.exists():
            simulate_district(number, changed=changed, again=again).save(path)


def simulate_district(number: int, *, changed: bool = False, again: bool = False) -> Example:
    district = choose_district(number)
    site = district.changed if changed and district.changed else district.site
    cell, duration = 1, AVERAGING
    if number >= FIRST_DRAFT:
        cell, duration = DRAFT_CELL, DRAFT_AVERAGING
    elif part_of(number) == "training":
        duration = FIRST_AVERAGING if number < FIRST_DISTRICTS else LATER_AVERAGING
    roofs = cell * TurnedSite(site, WEST, cell * RESOLUTION).roofs
    roughness, seed = district.roughness / RESOLUTION, number + OTHER_EDDIES * again
    statistics = simulate_roofs(roofs, roughness, seed=seed, duration=duration, cell=cell)
    return Example(roofs, roughness, LEVELS, statistics, cell)


def load_part(
    folder: Path, part: str, count: int, drafts: int = 0, *, changed: bool = False
) -> list[Example]:
    """A held-out district is the mean of its two simulations, which has less of their scatter."""
    examples = []
    for number in _numbers(count, drafts):
        if part_of(number) != part:
            continue
        example = Example.load(example_path(folder, number, changed=changed))
        if part != "training":
            other = Example.load(example_path(folder, number, changed=changed, again=True))
            example = replace(example, statistics=(example.statistics + other.statistics) / 2)
        examples.append(example)
    return examples


def _numbers(count: int, drafts: int) -> list[int]:
    return [*range(count), *range(FIRST_DRAFT, FIRST_DRAFT + drafts)]
