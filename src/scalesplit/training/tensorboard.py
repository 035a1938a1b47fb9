"""Logging a run's validations for TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from scalesplit.errors import ScaleSplitError
from scalesplit.training.records import Record


@contextmanager
def tensorboard_log(folder: Path) -> Iterator[Callable[[Record], None]]:
    """Yield a function that adds a record to the event files in `folder`, under its stage."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise ScaleSplitError(
            "This log needs TensorBoard: pip install '.[tensorboard]' in the clone."
        ) from None

    with SummaryWriter(str(folder)) as writer:

        def log(record: Record) -> None:
            for name in ("loss", "validation", "persistence"):
                if (value := getattr(record, name)) is not None:
                    writer.add_scalar(f"{record.stage}/{name}", value, record.step)
            # Records are rare, and a killed run should keep its last.
            writer.flush()

        yield log
