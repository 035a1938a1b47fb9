"""Marking the commands that can be shared among the processes of torchrun."""

import functools
import os
from collections.abc import Callable
from typing import ParamSpec

from scalesplit.errors import ScaleSplitError

Arguments = ParamSpec("Arguments")


def under_torchrun() -> bool:
    # Not WORLD_SIZE alone: cluster scripts export that for other programs too.
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1


def shared(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    @functools.wraps(command)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
        if not under_torchrun():
            return command(*arguments, **keywords)
        from scalesplit.execution import ranks

        with ranks.joined():
            return command(*arguments, **keywords)

    return run


def alone(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Copies of these commands would race for one output."""

    @functools.wraps(command)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
        if under_torchrun():
            raise ScaleSplitError(f"Run `{command.__name__}` without torchrun: it is not shared.")
        command(*arguments, **keywords)

    return run
