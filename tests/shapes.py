"""Checks the shape annotations of every call during the tests; mypy checks the other types."""

import inspect
from typing import get_args

from beartype import beartype
from jaxtyping import AbstractArray


def is_array(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, AbstractArray):
        return True
    return type(None) in get_args(annotation) and any(map(is_array, get_args(annotation)))


def checked(function):
    arrays = {name: kind for name, kind in function.__annotations__.items() if is_array(kind)}
    function.__annotations__ = arrays
    return beartype(function) if arrays else function
