"""The sections of a field's file, and its list of cell values.

NumPy decodes that list, since VTK's reader would round it to single precision.
"""

import io
import re
from pathlib import Path

import numpy as np
from jaxtyping import Float

from scalesplit.data.openfoam.files import HEAD_BYTES, entry, header, uncommented
from scalesplit.data.readers.predictions import MARK
from scalesplit.errors import ScaleSplitError

# What made a prediction. decomposePar and reconstructPar copy the folder that holds it.
RECORD_FILE = f"uniform/{MARK}.json"
# The classes of fields on cells: the type of a value, and where its components lie among ours.
CLASSES = {
    "volScalarField": ("scalar", [0]),
    "volVectorField": ("vector", [0, 1, 2]),
    "volSymmTensorField": ("symmTensor", [0, 1, 2, 4, 5, 8]),
    "volTensorField": ("tensor", list(range(9))),
}

# Comments are matched too, so that an entry within one is passed over.
_INTERNAL = re.compile(rb"//[^\n]*|(?s:/\*.*?\*/)|(?<![^\s;}])(internalField)\s")
_BOUNDARY = re.compile(rb"boundaryField\s*(?://[^\n]*\s*)*\{")
_LIST = re.compile(rb"\s*internalField\s+nonuniform\s+(?:List<\w+>)?\s*(\d+)\s*([({])")
_CONSTANT = re.compile(rb"internalField\s+uniform\s+([-+.\deE()\s]+);")
_BRACKETS = bytes.maketrans(b"(){};", b"     ")
_ENDING = re.compile(rb"\}[\s;]*(?://[^\n]*\s*|/\*.*?\*/\s*)*\Z", re.DOTALL)


def field_class(text: bytes) -> str:
    return entry(header(text), "class")


def component_count(text: bytes) -> int:
    return CLASSES[field_class(text)][1][-1] + 1


def is_listed(text: bytes) -> bool:
    """Whether each cell has a value of its own, and not one from a formula or a constant."""
    return bool(re.search(rb"internalField\s+nonuniform\s", uncommented(text[:HEAD_BYTES])))


def is_plain(text: bytes) -> bool:
    """Whether the values are written out, and not left to a macro or to code."""
    return is_listed(text) or bool(_CONSTANT.search(uncommented(text[:HEAD_BYTES])))


def is_finished(text: bytes) -> bool:
    return bool(_BOUNDARY.search(text) and _ENDING.search(text[-HEAD_BYTES:]))


def sections(text: bytes) -> tuple[bytes, bytes, bytes]:
    """What comes before internalField, that entry, and all from boundaryField on."""
    start, stop = _internal_span(text)
    return text[:start], text[start:stop], text[stop:]


def cell_values(text: bytes, count: int, path: Path) -> Float[np.ndarray, "cell component"]:
    """The values in `count` cells, with all nine components of a symmetric tensor."""
    start, stop = _internal_span(text)
    opening = text[:start]
    width = len(CLASSES[field_class(opening)][1])
    if found := _LIST.match(text, start):
        if int(found[1]) != count:
            raise ScaleSplitError(
                f"{path} holds {int(found[1]):,} values, but the mesh has {count:,} cells."
            )
        # N{value} repeats one value.
        rows = count if found[2] == b"(" else 1
        if rows > 1 and (dtype := _binary_type(opening)):
            values = np.frombuffer(text, dtype, rows * width, found.end())
            if not text.startswith(b")", found.end() + values.nbytes):
                raise ValueError("its numbers are not of the size that its header states.")
        else:
            values = _numbers(text[found.end() : text.index(b";", found.end())])
    elif found := _CONSTANT.search(uncommented(text[start:stop])):
        rows, values = 1, _numbers(found[1])
    else:
        raise ScaleSplitError(
            f"{path} leaves its values to a macro or to code, which is never run; start from a "
            "time that the solver wrote."
        )
    if values.size != rows * width:
        raise ValueError(f"it holds {values.size:,} numbers in place of {rows * width:,}.")
    values = np.broadcast_to(values.reshape(rows, width), (count, width))
    return values[:, [0, 1, 2, 1, 3, 4, 2, 4, 5]] if width == 6 else values


def with_patch(boundaries: bytes, name: str, entries: bytes) -> bytes:
    """A boundaryField as the solver writes it, with other entries for one patch."""
    pattern = rb"(?s)(\n    %s\s+\{\r?\n).*?\n    \}\r?\n" % re.escape(name.encode())
    return re.sub(pattern, lambda old: b"%s        %s    }\n" % (old[1], entries), boundaries)


def marked(text: bytes, time: str) -> bytes:
    """The file with our mark in its header, and with the place of a time folder."""
    opening = header(text)
    kept = re.sub(rb"\s*\b(location|%s)\s[^;]*;" % MARK.encode(), b"", opening[:-1])
    added = f'    location    "{time}";\n    {MARK} true;\n}}'
    return kept + added.encode() + text[len(opening) :]


def listed(values: Float[np.ndarray, "value component"], opening: bytes) -> bytes:
    """Values as an entry of the file that begins with `opening`."""
    kind, components = CLASSES[field_class(opening)]
    values = values[:, components]
    if dtype := _binary_type(opening):
        body = values.astype(dtype).tobytes()
    else:
        # As many digits as restore the number.
        row = " ".join(["%.9g" if values.itemsize == 4 else "%.17g"] * len(components))
        lines = io.BytesIO()
        np.savetxt(lines, values, fmt=row if kind == "scalar" else f"({row})")
        body = b"\n" + lines.getvalue()
    return b"nonuniform List<%s>\n%d\n(%s);\n" % (kind.encode(), len(values), body)


def _internal_span(text: bytes) -> tuple[int, int]:
    internal = next((match for match in _INTERNAL.finditer(text) if match[1]), None)
    boundary = internal and _BOUNDARY.search(text, internal.end())
    if not internal or not boundary:
        raise ValueError("it lacks an internalField followed by a boundaryField.")
    return internal.start(), boundary.start()


def _binary_type(opening: bytes) -> str | None:
    if entry(header(opening), "format") != "binary":
        return None
    arch = entry(header(opening), "arch")
    return (">" if "MSB" in arch else "<") + ("f4" if "scalar=32" in arch else "f8")


def _numbers(text: bytes) -> np.ndarray:
    return np.fromstring(text.translate(_BRACKETS), sep=" ")
