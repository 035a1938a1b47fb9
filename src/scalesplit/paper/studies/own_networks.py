"""Users' registered networks as rows of a study."""

import contextlib
import inspect
import re
from collections.abc import Collection

from scalesplit.data.provenance import digest
from scalesplit.errors import ScaleSplitError
from scalesplit.model.networks.custom import custom_networks
from scalesplit.paper.studies.rows import SOLVER, Row
from scalesplit.registry import RECIPES


def row_names() -> list[str]:
    """Each name also names files, on systems that may not tell capitals from small letters."""
    taken = {*RECIPES, SOLVER, "persistence"}
    for name in custom_networks():
        if name.lower() in taken or not re.fullmatch(r"\w[\w.-]{0,79}", name):
            raise ScaleSplitError(
                f"The network '{name}' cannot be a row; register it under a name of letters, "
                "digits and dashes that no other method has."
            )
        taken.add(name.lower())
    return list(custom_networks())


def code_digests(names: Collection[str]) -> dict[str, str]:
    """Of each class's own methods, which show their source in notebooks and scripts too."""
    digests = {}
    for name in names:
        sources = []
        for _, method in inspect.getmembers(custom_networks()[name], inspect.isfunction):
            if not (method.__module__ or "").startswith("torch."):
                with contextlib.suppress(OSError):
                    sources.append(inspect.getsource(method))
        digests[name] = digest(repr(sources).encode())
    return digests


def may_be_used_by(row: Row) -> bool:
    """Then the row runs in this process, the only one that is sure to have the class."""
    trainings = filter(None, (row.training, row.parent))
    words = [word for each in trainings for word in (each.recipe, *each.settings.values())]
    return any(row.finished_run or name in words for name in custom_networks())
