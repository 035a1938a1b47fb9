"""A ParaView time series: a .pvd index, and beside it a folder with a VTK file for each frame.

VTK's own writers need a whole frame in memory. Its XML formats can end in raw arrays, so here a
file's header is written first and each box then goes straight to its place.
"""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent, tostring
from xml.sax.saxutils import quoteattr

import numpy as np

from scalesplit.data.fields import VELOCITY, Field
from scalesplit.data.writers.base import Series, SeriesLayout, storable_names
from scalesplit.data.writers.ownership import holds_only_ours
from scalesplit.errors import ScaleSplitError
from scalesplit.files import staged_folder
from scalesplit.grid.grid import AXES, Grid
from scalesplit.grid.regions import Region

FRAME_NAME = re.compile(r"frame_\d+\.vt[ir]")
# Each raw array follows its length in bytes.
LENGTH = struct.Struct("<Q")
FOOTER = b"\n</AppendedData>\n</VTKFile>\n"


def frames_folder(path: Path) -> Path:
    return path.with_name(f"{path.stem}_frames")


def check_frames_folder(path: Path, *, overwrite: bool) -> None:
    folder = frames_folder(path)
    if not folder.exists():
        return
    if not (folder.is_dir() and holds_only_ours(folder, FRAME_NAME)):
        raise ScaleSplitError(
            f"The frames of {path} would go to {folder}, which holds other data; "
            "choose another name."
        )
    if not overwrite:
        raise ScaleSplitError(f"{folder} exists; choose another name or pass --overwrite.")


@contextmanager
def create(path: Path, layout: SeriesLayout) -> Iterator[Series]:
    folder = frames_folder(path)
    with staged_folder(folder, path) as (partial_folder, partial_index):
        series = ParaviewSeries(partial_folder, layout)
        yield series
        series.check_complete()
        index = Element("VTKFile", {"type": "Collection", "version": "1.0", **layout.mark})
        collection = SubElement(index, "Collection")
        for frame, time in enumerate(layout.times[0].tolist()):
            file = series.frame_path(frame)
            if frame < series.frame_count:
                name = f"{folder.name}/{file.name}"
                SubElement(collection, "DataSet", timestep=repr(time), part="0", file=name)
            else:
                file.unlink(missing_ok=True)
        indent(index)
        ElementTree(index).write(partial_index, encoding="utf-8", xml_declaration=True)
        check_frames_folder(path, overwrite=True)


class ParaviewSeries(Series):
    def __init__(self, folder: Path, layout: SeriesLayout) -> None:
        super().__init__(layout)
        self._folder, self._dtype = folder, layout.dtype.newbyteorder("<")
        # ParaView renders volumes fastest from image data, which must be evenly spaced.
        self._even = _is_even(layout.grid)
        self._spans: dict[Field, range] = {}
        end = 0
        for field in layout.fields + layout.statics:
            size = math.prod(layout.grid.shape) * len(field.channels) * self._dtype.itemsize
            self._spans[field] = range(end, end := end + LENGTH.size + size)
        self._raw_size = end
        self._header_sizes: dict[int, int] = {}

    def frame_path(self, frame: int) -> Path:
        return self._folder / f"frame_{frame:05d}.{'vti' if self._even else 'vtr'}"

    def _store(
        self, field: Field, values: np.ndarray, trajectory: int, frame: int | None, region: Region
    ) -> None:
        width, depth, _ = self.layout.grid.shape
        x, y, z = region
        row_bytes = width * len(values) * self._dtype.itemsize
        planes = np.ascontiguousarray(values.T, dtype=self._dtype)
        # Patching a plane's whole rows in memory is much faster than a write for each part row.
        rows = np.empty((y.stop - y.start, width, len(values)), dtype=self._dtype)
        # Every frame carries the static fields, so that filters can hide solids at any time.
        for target in range(self.frame_count) if frame is None else [frame]:
            if target not in self._header_sizes:
                self._start_file(target)
            start = self._header_sizes[target] + self._spans[field].start + LENGTH.size
            with self.frame_path(target).open("r+b") as file:
                for k, plane in enumerate(planes, z.start):
                    position = start + (k * depth + y.start) * row_bytes
                    if x.stop - x.start < width:
                        file.seek(position)
                        file.readinto(rows.data)
                    rows[:, x] = plane
                    file.seek(position)
                    file.write(rows.data)

    def _start_file(self, frame: int) -> None:
        mark = "".join(f" {name}={quoteattr(text)}" for name, text in self.layout.mark.items())
        header = (
            f'<?xml version="1.0"?>\n<VTKFile type="{self._kind}" version="1.0" '
            f'byte_order="LittleEndian" header_type="UInt64"{mark}>\n'
            f"{tostring(self._describe(frame), encoding='unicode')}\n"
            '<AppendedData encoding="raw">\n_'
        ).encode()
        with self.frame_path(frame).open("wb") as file:
            file.write(header)
            for span in self._spans.values():
                file.seek(len(header) + span.start)
                file.write(LENGTH.pack(len(span) - LENGTH.size))
            file.seek(len(header) + self._raw_size)
            file.write(FOOTER)
        self._header_sizes[frame] = len(header)

    @property
    def _kind(self) -> str:
        return "ImageData" if self._even else "RectilinearGrid"

    def _describe(self, frame: int) -> Element:
        grid = self.layout.grid
        extent = " ".join(f"0 {size - 1}" for size in grid.shape)
        root = Element(self._kind, WholeExtent=extent)
        notes = SubElement(root, "FieldData")
        _add_numbers(notes, "TimeValue", [self.layout.times[0, frame]])
        _add_numbers(notes, "periodic", grid.periodic)
        parameters = self.layout.numbers
        for name, stored in storable_names(parameters).items():
            _add_numbers(notes, f"parameter:{stored}", [parameters[name]])
        for name, text in self.layout.mark.items():
            # VTK stores a string as the numbers of its bytes, ended by a zero.
            array = SubElement(notes, "Array", type="String", Name=name, format="ascii")
            array.set("NumberOfTuples", "1")
            array.text = " ".join(map(str, f"{text}\0".encode()))

        piece = SubElement(root, "Piece", Extent=extent)
        arrays = SubElement(piece, "PointData")
        names = storable_names(field.name for field in self._spans)
        for field, span in self._spans.items():
            array = SubElement(arrays, "DataArray", type=self._dtype.name.title())
            array.set("Name", names[field.name])
            array.set("NumberOfComponents", str(len(field.channels)))
            array.attrib.update(format="appended", offset=str(span.start))
            if field in self.layout.statics:
                _add_numbers(notes, f"static:{names[field.name]}", [1])
            if field.name in self.layout.forcing:
                _add_numbers(notes, f"forcing:{names[field.name]}", [1])
        if Field(VELOCITY, 1) in self._spans:
            arrays.set("Vectors", VELOCITY)
        if self._even:
            root.set("Origin", _text([points[0] for points in grid.coordinates]))
            root.set("Spacing", _text(grid.spacing))
        else:
            coordinates = SubElement(piece, "Coordinates")
            for axis, points in zip(AXES, grid.coordinates, strict=True):
                _add_numbers(coordinates, axis, points)
        indent(root)
        return root


def _is_even(grid: Grid) -> bool:
    """Stricter than `Grid.is_stretched`: no point may move by more than rounding."""
    steps = [np.diff(points) for points in grid.coordinates]
    return all(step.size and np.ptp(step) <= 1e-9 * step.mean() for step in steps)


def _add_numbers(parent: Element, name: str, numbers: list | tuple) -> None:
    array = SubElement(parent, "DataArray", type="Float64", Name=name, format="ascii")
    array.set("NumberOfTuples", str(len(numbers)))
    array.text = _text(numbers)


def _text(numbers: list | tuple) -> str:
    return " ".join(repr(float(number)) for number in numbers)
