"""What was inferred about a dataset, told to the user once."""

from scalesplit import progress


class Notes:
    def __init__(self) -> None:
        self.told: list[str] = []

    def __call__(self, message: str) -> None:
        if message not in self.told:
            self.told.append(message)
            progress.note(message)
