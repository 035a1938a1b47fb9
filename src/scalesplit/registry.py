"""Tables that the core looks things up in, and that applications and users add to."""

import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any


class Registry(Mapping[str, Any]):
    """An entry given as "module:name" is imported when it is first used."""

    def __init__(self) -> None:
        self._entries: dict[str, Any] = {}

    def add(self, name: str, entry: Any) -> None:
        self._entries[name] = entry

    def __getitem__(self, name: str) -> Any:
        entry = self._entries[name]
        return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


# The settings class of each kind of network.
NETWORKS = Registry()
# Functions that make a recipe from a training budget and the recipe's name.
RECIPES = Registry()
