"""Progress bars and notes, always on stderr so that stdout holds results alone."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")

# Markup is off because notes quote users' file and channel names.
console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def note(message: str) -> None:
    """Tell the user one line."""
    console.print(message, soft_wrap=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Show a bar with the time left; yields a function that takes the fraction done."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    ) as bar:
        task = bar.add_task(description, total=1.0)
        yield lambda fraction: bar.update(task, completed=fraction)


def track(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Iterate under a progress bar."""
    with progress_bar(description) as show:
        for done, item in enumerate(items, start=1):
            yield item
            show(done / total)
