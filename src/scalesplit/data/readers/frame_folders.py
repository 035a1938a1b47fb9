"""Solvers that write each frame into a numbered folder of its own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from scalesplit.data.readers.contents import Contents
from scalesplit.data.readers.numbering import RUN, number_names


def join_frame_folders(folders: Mapping[Path, list[Contents]]) -> dict[Path, list[Contents]]:
    """Numbered folders of one frame each become one trajectory, unless they are called runs."""
    families: dict[Path, list[Path]] = defaultdict(list)
    for folder in folders:
        families[folder.parent].append(folder)
    joined: dict[Path, list[Contents]] = {}
    for parent, members in families.items():
        names = number_names([folder.name for folder in members])
        numbers = {name.number for name in names.values()} - {None}
        if (
            1 < len(numbers) == len(members)
            and not any(map(RUN.search, names))
            and all(_is_one_frame(folders[folder]) for folder in members)
        ):
            for folder in members:
                for variable in (v for file in folders[folder] for v in file.variables):
                    variable.numbers = np.array([names[folder.name].number])
            joined[members[0]] = [file for folder in members for file in folders[folder]]
            joined[members[0]][0].notes.append(f"Each folder in {parent} is read as one frame.")
        else:
            joined |= {folder: folders[folder] for folder in members}
    return joined


def _is_one_frame(files: Sequence[Contents]) -> bool:
    moving = [variable for file in files for variable in file.variables if not variable.static]
    if any(file.trajectory_count for file in files) or any(v.count("t") > 1 for v in moving):
        return False
    stamps = (v.numbers if v.times is None else v.times for v in moving)
    return len({float(stamp.flat[0]) for stamp in stamps if stamp is not None}) <= 1
