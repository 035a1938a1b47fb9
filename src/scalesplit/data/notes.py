"""What was inferred about a dataset, told to the user once."""

from collections.abc import Sequence

from scalesplit import progress


def listing(items: Sequence[object], most: int = 8) -> str:
    more = f" and {len(items) - most} more" * (len(items) > most)
    return ", ".join(map(str, items[:most])) + more


class Notes:
    def __init__(self) -> None:
        self.told: list[str] = []

    def __call__(self, message: str) -> None:
        if message not in self.told:
            self.told.append(message)
            progress.note(message)
