"""Groups of options that several commands take."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

# For each name: flag, type, placeholder, help.
Group = Mapping[str, tuple[str, Any, str | None, str]]


def with_option_group(
    command: Callable[..., None],
    parameter: str,
    group: Group,
    panel: str,
    build: Callable[..., Any] = dict,
) -> Callable[..., None]:
    """Replace a command's `parameter` by options; it receives `build(**those_given)`."""

    @functools.wraps(command)
    def wrapper(*arguments: Any, **named: Any) -> None:
        values = {name: named.pop(f"{parameter}_{name}", None) for name in group}
        given = {name: value for name, value in values.items() if value not in (None, [])}
        command(*arguments, **{parameter: build(**given)}, **named)

    signature = inspect.signature(command, eval_str=True)
    parameters = [entry for entry in signature.parameters.values() if entry.name != parameter]
    for name, (flag, kind, placeholder, text) in group.items():
        option = typer.Option(flag, metavar=placeholder, help=text, rich_help_panel=panel)
        parameters.append(
            inspect.Parameter(
                f"{parameter}_{name}",
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, option],
            )
        )
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {entry.name: entry.annotation for entry in parameters}
    return wrapper
