"""What files do not say about themselves, as given in Python, on the command line or in TOML."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from scalesplit.data.meshes.box import as_box
from scalesplit.data.readers.finding import SPLIT_NAMES
from scalesplit.errors import ScaleSplitError
from scalesplit.files import user_path
from scalesplit.grid.grid import as_periodicity


def _words(value: Any) -> Any:
    return re.split(r"\s*[,;]\s*", value.strip().strip(",")) if isinstance(value, str) else value


def _triple(value: Any) -> Any:
    """One number stands for all three axes."""
    if isinstance(value, str):
        value = re.split(r"[\s,;xX×]+", value.strip("()[] "))
    numbers = np.ravel(np.asarray(value, dtype=object)).tolist()
    if len(numbers) not in (1, 3):
        raise ValueError("give one number, or three for x, y and z")
    return numbers * 3 if len(numbers) == 1 else numbers


def _letters(value: Any) -> str:
    text = "".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return re.sub(r"[\s,;()\[\]]", "", text.lower())


def _axes(value: Any) -> str:
    text = _letters(value)
    for word, letter in ("trajectory", "n"), ("time", "t"), ("channel", "c"), ("component", "c"):
        text = text.replace(word, letter)
    if len(set(text)) < len(text) or not set("xyz") <= set(text) <= set("ntcxyz"):
        raise ValueError(
            "list the stored axes once each, slowest first, such as zyx or tcxyz "
            "(n trajectory, t time, c channel)"
        )
    return text


def _vectors(value: Any) -> Any:
    if isinstance(value, str):
        value = [value]
    if isinstance(value, list | tuple):
        if not any(mark in str(value) for mark in "=,"):
            value = [",".join(map(str, value))]
        entries = (str(entry).rpartition("=") for entry in value)
        value = {name.strip() or "velocity": parts for name, _, parts in entries}
    if isinstance(value, dict):
        value = {name: _words(parts) for name, parts in value.items()}
        if any(not isinstance(parts, list | tuple) or len(parts) != 3 for parts in value.values()):
            raise ValueError("name three components, such as velocity=u,v,w")
    return value


def _dtype(value: Any) -> str:
    try:
        dtype = np.dtype(value.strip().lower() if isinstance(value, str) else value)
    except (TypeError, SyntaxError):
        dtype = np.dtype(object)
    if dtype.kind not in "fiu":
        raise ValueError("give a NumPy number type, such as float32 or >f8 (big-endian)")
    return dtype.str


def _span(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        if not (match := re.fullmatch(r"(-?\d+)?:(-?\d+)?", str(value).replace(" ", ""))):
            raise ValueError("give START:STOP as in Python, such as 10: or 0:200 or :-1")
        return match.groups()
    return value


def _forcing(value: Any) -> Any:
    return () if _lower(value) in ("none", "") else _words(value)


def _parameters(value: Any) -> dict[str, Any]:
    """A table, or texts such as "viscosity=0.01" or "Ra=1e6, Pr=1"."""
    if isinstance(value, str | list | tuple):
        text = value if isinstance(value, str) else ";".join(map(str, value))
        entries = [entry.partition("=") for entry in re.split(r";|,(?=[^,;]*=)", text.strip(" ,;"))]
        value = {name.strip(): number for name, _, number in entries}
        if len(value) < len(entries):
            raise ValueError("give each parameter once")
    try:
        # Through text, so that a float32 0.01 is the 0.01 that a user types.
        found = {name: np.asarray(row).astype(str).astype(float) for name, row in value.items()}
        if all(name and row.ndim < 2 and np.isfinite(row).all() for name, row in found.items()):
            return {name: row.tolist() for name, row in found.items()}
    except (AttributeError, ValueError):
        pass
    raise ValueError("give each a name and a finite number with a point, such as viscosity=0.01")


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0)]
Width = Annotated[int, Field(ge=0)]
Names = Annotated[tuple[str, ...], BeforeValidator(_words)]


class ReadOptions(BaseModel):
    """See docs/data.md. None leaves the answer to the file, then to inference."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    lag: Count = 1
    frames: Annotated[tuple[int | None, int | None], BeforeValidator(_span)] | None = None
    axes: Annotated[str, BeforeValidator(_axes)] | None = None
    channels: Names | None = None
    vectors: Annotated[dict[str, Names], BeforeValidator(_vectors)] | None = None
    fields: Names | None = None
    periodic: Annotated[tuple[bool, bool, bool], BeforeValidator(as_periodicity)] | None = None
    spacing: Annotated[tuple[Positive, Positive, Positive], BeforeValidator(_triple)] | None = None
    box: Annotated[tuple[tuple[float, float], ...], BeforeValidator(as_box)] | None = None
    halo: Annotated[tuple[Width, Width, Width], BeforeValidator(_triple)] | None = None
    step: Positive | None = None
    mask: Annotated[str, BeforeValidator(str)] | None = None
    mask_marks: Annotated[Literal["solid", "fluid"], BeforeValidator(_lower)] | None = None
    vertical: Annotated[Literal["x", "y", "z"], BeforeValidator(_lower)] = "z"
    select: str | None = None
    shape: Annotated[tuple[Count, Count, Count], BeforeValidator(_triple)] | None = None
    dtype: Annotated[str, BeforeValidator(_dtype)] | None = None
    parameters: Annotated[dict[str, float | list[float]], BeforeValidator(_parameters)] | None = (
        None
    )
    forcing: Annotated[tuple[str, ...], BeforeValidator(_forcing)] | None = None
    skip_checks: bool = False


def parse_options(given: dict[str, Any], where: str = "") -> ReadOptions:
    try:
        return ReadOptions(**{key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            known = ", ".join(ReadOptions.model_fields)
            message = f"unknown reading option '{key}'; the options are {known}"
        else:
            reason = fault["msg"].removeprefix("Value error, ").removesuffix(".")
            message = f"{key} = {given[key]!r}: {reason[0].lower()}{reason[1:]}"
        raise ScaleSplitError(f"{where}{message}.") from None


class Table(NamedTuple):
    """The data that a TOML file points at, with its options. Only a [[case]] has a name."""

    target: Path
    options: dict[str, Any]
    name: str | None = None
    split: str | None = None


def overlay(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """The options of both. `upper` wins, and among the parameters it wins name by name."""
    both = [parse_options({"parameters": side.get("parameters")}) for side in (lower, upper)]
    parameters = (both[0].parameters or {}) | (both[1].parameters or {})
    return lower | upper | {"parameters": parameters or None}


def read_toml(path: Path) -> list[Table]:
    """Each [[case]], or else the data that the file points at (its own folder by default)."""
    try:
        top = _spelled(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise ScaleSplitError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ScaleSplitError(f"{path} is not valid TOML: {error}.") from None
    cases, location = top.pop("case", None), top.pop("path", None)
    shared = _options_in(path, top, f"{path}: ")
    if cases is None:
        return [Table(_beside(path, str(location or ".")), shared)]
    if not (cases and isinstance(cases, list) and all(isinstance(case, dict) for case in cases)):
        raise ScaleSplitError(f"{path}: begin each case with [[case]], in double brackets.")
    tables: list[Table] = []
    for number, case in enumerate(map(_spelled, cases), 1):
        where = f"{path}, case {number}: "
        if (own := case.pop("path", location)) is None:
            raise ScaleSplitError(f'{where}say where its data lie, as in path = "runs/thin".')
        name, split = str(case.pop("name", "") or own), case.pop("split", None)
        role = SPLIT_NAMES.get(str(split).strip().lower())
        if split is not None and role is None:
            raise ScaleSplitError(f"{where}split is train, validation or test, not {split!r}.")
        if any(table.name == name for table in tables):
            name = f"{name} (case {number})"
        options = overlay(shared, _options_in(path, case, where))
        tables.append(Table(_beside(path, str(own)), options, name, role))
    return tables


def _spelled(table: dict[str, Any]) -> dict[str, Any]:
    """Takes the command line's spellings too."""
    plural = {"vector": "vectors", "parameter": "parameters", "cases": "case"}
    given = {key.strip().lower().replace("-", "_"): value for key, value in table.items()}
    return {plural.get(key, key): value for key, value in given.items()}


def _options_in(path: Path, given: dict[str, Any], where: str) -> dict[str, Any]:
    if "mask" in given and _beside(path, str(given["mask"])).exists():
        given["mask"] = str(_beside(path, str(given["mask"])))
    parse_options(given, where)
    return given


def _beside(path: Path, name: str) -> Path:
    return path.parent / user_path(name.strip().replace("\\", "/"))
