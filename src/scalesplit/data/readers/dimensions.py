"""What the named dimensions of a file stand for: which axis, and its cells or its faces."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scalesplit.data.naming import importance, velocity_axis
from scalesplit.data.readers.staggering import first_face
from scalesplit.data.readers.stored import Stored, axis_of

# Only where sizes and coordinates cannot tell do the names of the faces count.
_FACE = re.compile(r"xu|yv|zw(_3d)?|[xyz][mhf]|[xyz]_(a*fa*|faces?)|.*_stag", re.IGNORECASE)


def _is_coordinate(name: str, dimension: str) -> bool:
    """Plain HDF5 has no dimensions, or phony ones that all axes of one length share."""
    if (letter := axis_of(dimension)) != "?":
        return bool(re.fullmatch(rf"(?i){letter}[chf]?|{'.?times?' * (letter == 't')}", name))
    return name.lower() in ("x", "y", "z", "t", "time") and not re.fullmatch("phony.*|", dimension)


class Dimensions:
    def __init__(self, arrays: Sequence[Stored]) -> None:
        self.sizes = {
            name: size for a in arrays for name, size in zip(a.dimensions, a.shape, strict=False)
        }
        lines = [array for array in arrays if len(array.shape) < 2]
        # The coordinate of a dimension has its name, or else the name of an axis.
        self.scales = {
            line.dimensions[0]: line
            for line in reversed(lines)
            if line.dimensions and _is_coordinate(line.leaf, line.dimensions[0])
        } | {line.leaf: line for line in lines}
        self.letters = {name: self._letter(name) for name in self.sizes}
        # An unknown name stands for what other arrays have in its place.
        known = {
            a.dimensions for a in arrays if set("xyz") <= {*map(self.letters.get, a.dimensions)}
        }
        for names in {array.dimensions for array in arrays} - known:
            for model in (other for other in known if len(other) == len(names)):
                for ours, theirs in zip(names, model, strict=True):
                    close = abs(self.sizes[ours] - self.sizes[theirs]) <= 1
                    if ours and close and self.letters[ours] == "?":
                        self.letters[ours] = self.letters[theirs]

    def _letter(self, name: str) -> str:
        if (scale := self.scales.get(name)) is None:
            return axis_of(name)
        projected = re.fullmatch(r"projection_([xy])_coordinate|", scale.text("standard_name"))
        clues = [scale.text("axis").lower(), axis_of(name), projected and projected[1]]
        clues += ["z" * ("positive" in scale.attributes), "t" * (" since " in scale.text("units"))]
        return next((clue for clue in clues if clue and clue in "xyztnc"), axis_of(scale.leaf))

    def of(self, array: Stored) -> str:
        return "".join(self.letters[name] for name in array.dimensions)

    def along(self, array: Stored, letter: str) -> str:
        return array.dimensions[self.of(array).index(letter)]

    def positions(self, name: str) -> np.ndarray | None:
        scale = self.scales.get(name)
        return scale.positions() if scale and scale.shape and not scale.is_text else None

    def of_cells(self, fields: Sequence[Stored], axis: int, wanted: Sequence[str] | None) -> str:
        """The dimension of the cell centres, on the grid of the fields that matter most."""
        users: dict[str, list[str]] = defaultdict(list)
        for array in fields:
            users[self.along(array, "xyz"[axis])].append(array.leaf)
        leader = max(users, key=lambda name: sum(importance(user, wanted) for user in users[name]))

        def rank(name: str) -> tuple[int, ...]:
            others = sum(velocity_axis(user) != axis for user in users[name])
            return bool(others), not _FACE.fullmatch(name), others, -self.sizes[name]

        return max(
            (name for name in users if abs(self.sizes[name] - self.sizes[leader]) < 2), key=rank
        )

    def place(
        self, name: str, cells: str, centres: np.ndarray | None, is_normal: bool
    ) -> tuple[bool, int] | None:
        """Whether a dimension counts faces, and its first one; None if it is of another grid."""
        if name == cells:
            return False, 0
        own, excess = self.positions(name), self.sizes[name] - self.sizes[cells]
        if own is not None and centres is not None and len(centres) > 1:
            shared = min(len(own), len(centres))
            tolerance = 0.1 * np.abs(np.diff(centres)).min()
            if np.abs(own[:shared] - centres[:shared]).max() > tolerance:
                return None if (first := first_face(own, centres)) is None else (True, first)
            # The coordinates are the same, or only count the points.
            shift = float(self.scales[name].attributes.get("c_grid_axis_shift", 0))
            if not excess:
                return bool(shift), int(shift > 0)
        if excess:
            return (True, int(excess < 0)) if abs(excess) == 1 else None
        return is_normal or bool(_FACE.fullmatch(name)), 0
