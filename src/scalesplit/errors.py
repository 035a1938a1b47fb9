"""The errors that the command shows as one line, without a traceback."""


class ScaleSplitError(ValueError):
    """Something the user can fix. The message names the cause and, where it can, the remedy."""


class MemoryLimitError(ScaleSplitError):
    """A job would not fit into the memory that it may use."""


class DivergedError(ScaleSplitError):
    """A rollout left the range of the training data; the steps before it are good."""
