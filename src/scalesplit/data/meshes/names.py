"""Fields that OpenFOAM's tools add to a case, and that are no part of the flow."""

from collections.abc import Collection


def repeats_others(name: str, names: Collection[str]) -> bool:
    """Whether it is one component of a vector among `names`, or the cell centres C."""
    stem = "C" if name == "C" else name[:-1]
    family = stem, f"{stem}x", f"{stem}y", f"{stem}z"
    return name in family and all(member in names for member in family)
