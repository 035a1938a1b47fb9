"""The libraries for maps, which a plain installation lacks."""

import importlib
from types import ModuleType

from scalesplit.errors import ScaleSplitError

INSTALL = "pip install '.[gis]' in the clone"


def library(name: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ScaleSplitError(f"{purpose} needs {name.partition('.')[0]}: {INSTALL}.") from None
