"""Writing a prediction as time folders from which the solver restarts."""

import itertools
import json
import math
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from scalesplit.data.dataset import Dataset
from scalesplit.data.fields import SOLID, Field, channel_names
from scalesplit.data.openfoam import field_files
from scalesplit.data.openfoam.case import TimeField
from scalesplit.data.openfoam.field_files import CLASSES, RECORD_FILE
from scalesplit.data.openfoam.files import collate, entry
from scalesplit.data.openfoam.mesh import Mesh, Patch
from scalesplit.data.openfoam.selection import NOT_STATE, is_solved
from scalesplit.data.readers.contents import wrap_errors
from scalesplit.data.readers.predictions import MARK
from scalesplit.data.writers.base import Series, SeriesLayout
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import Region, extent


class Template:
    """The solver's time at which a prediction starts. It lends its boundary conditions."""

    def __init__(self, source: Dataset | None, trajectory: int, layout: SeriesLayout) -> None:
        """Refuses a series that does not fit the case's mesh."""
        if source is None:
            raise ScaleSplitError("Only a prediction from an OpenFOAM case is written as one.")
        source, trajectory = source.case_data(trajectory)
        run = source.store.trajectory(trajectory)
        start = int(np.abs(source.times(trajectory) - layout.times[0, 0]).argmin())
        loader = getattr(next(iter(run.frames[start].values()))[0].variable.array, "load", None)
        if not isinstance(loader, TimeField):
            raise ScaleSplitError(
                f"{source.name} is no OpenFOAM case, so there is no mesh to write to; end the "
                "output's name in .h5, .nc or .pvd."
            )
        self.case, self.mesh, self.time = loader.case, loader.mesh, loader.time
        gridding = self.mesh.gridding
        if gridding.numbers is None or not all(gridding.spans) or layout.grid != source.grid:
            raise ScaleSplitError(
                f"A prediction is written back only on the whole of a rectilinear mesh, and "
                f"{source.name} is resampled or cut; end the output's name in .h5, .nc or .pvd."
            )
        if source.store.options.step is not None:
            raise ScaleSplitError("--step replaces the case's times; leave it out to write to it.")
        both = source.store.moving, source.store.forcing
        self.sources = {
            channel: place
            for group in both
            for channel, place in zip(channel_names(group.fields), group.sources, strict=True)
        }
        if unknown := set(channel_names(layout.fields)) - set(self.sources):
            raise ScaleSplitError(f"{source.name} has no field to hold '{min(unknown)}'.")
        self.predicted = {self.sources[channel][0] for channel in channel_names(layout.fields)}
        if self.time.velocities[0] not in self.predicted:
            raise ScaleSplitError("The solver cannot restart from a prediction without velocity.")
        # Fluxes and older steps are left out: the solver makes them anew from the velocity.
        self.copied = {
            name
            for name in self.time.files - self.predicted
            if not NOT_STATE.fullmatch(name)
            and is_solved(self.time, name)
            and field_files.field_class(self.time.head(name)) in CLASSES
        }


class CaseSeries(Series):
    """Holds a frame until all of it has come, and then writes it below `folder`."""

    def __init__(
        self, layout: SeriesLayout, template: Template, folder: Path, names: list[str]
    ) -> None:
        super().__init__(layout)
        self._template, self._folder, self._names = template, folder, names
        self._pending: dict[tuple[int, str], np.ndarray] = {}
        self._filled: Counter[int] = Counter()
        numbers = template.mesh.gridding.numbers
        assert numbers is not None
        # The place in the flattened grid of each of the mesh's cells.
        places = np.argsort(numbers, axis=None)[np.count_nonzero(numbers < 0) :]
        self._places = np.split(places, np.cumsum(template.mesh.counts))

    def _store(
        self, field: Field, values: np.ndarray, trajectory: int, frame: int | None, region: Region
    ) -> None:
        template, shape = self._template, self.layout.grid.shape
        if frame is None:
            solid = template.mesh.gridding.solid[region]
            if field.name == SOLID and not np.array_equal(values[0] > 0.5, solid):
                raise ScaleSplitError(
                    f"The prediction's solids are not those of the mesh of {template.case}; end "
                    "the output's name in .h5, .nc or .pvd."
                )
            return
        for channel, part in zip(field.channels, values, strict=True):
            name, component = template.sources[channel]
            if (frame, name) not in self._pending:
                count = field_files.component_count(template.time.head(name))
                self._pending[frame, name] = np.zeros((count, *shape), self.layout.dtype)
            self._pending[frame, name][component][region] = part
        self._filled[frame] += math.prod(extent(region))
        if self._filled[frame] >= math.prod(shape) * len(self.layout.fields):
            self._write_time(frame)

    def _write_time(self, frame: int) -> None:
        template, time = self._template, self._names[frame]
        for name in sorted(template.predicted | template.copied):
            values = self._pending.pop((frame, name), None)
            blocks: dict[Path, list[bytes]] = defaultdict(list)
            for number, part in enumerate(template.mesh.parts):
                original = f"{template.time.name}/{name}"
                with wrap_errors(part.path(original)):
                    text = self._field_text(part.read(original), values, number)
                folder = self._folder / part.folder.relative_to(template.case) / time
                folder.mkdir(parents=True, exist_ok=True)
                if part.block is None:
                    (folder / name).write_bytes(field_files.marked(text, time))
                else:
                    blocks[folder].append(field_files.marked(text, time))
            for folder, texts in blocks.items():
                (folder / name).write_bytes(collate(name, texts))
        first = template.mesh.parts[0].folder.relative_to(template.case)
        write_record(self._folder / first / time / RECORD_FILE, self.layout)

    def _field_text(self, text: bytes, values: np.ndarray | None, part: int) -> bytes:
        if re.search(rb'#(include|sinclude|includeIfPresent)\s+"[^$<]', text):
            raise ScaleSplitError(
                f"The fields of time {self._template.time.name} include other files; start the "
                "prediction from a time that the solver wrote."
            )
        if values is None:
            return text
        opening, old, boundaries = field_files.sections(text)
        if not field_files.is_listed(old):
            value = rb"\g<1>%s" % entry(old, "internalField").encode()
            boundaries = re.sub(rb"(\s)\$\{?[:/!]?internalField\}?", value, boundaries)
        flat = values.reshape(len(values), -1)
        for seam in self._template.mesh.seams[part]:
            # The solver takes the values beyond a processor's faces from the file.
            beyond = flat[:, _cells_beyond(self._template.mesh, seam, part)].T
            body = b"type %s;\n        value " % seam.kind.encode()
            boundaries = field_files.with_patch(
                boundaries, seam.name, body + field_files.listed(beyond, opening)
            )
        cells = field_files.listed(flat[:, self._places[part]].T, opening)
        return b"%sinternalField   %s\n%s" % (opening, cells, boundaries)


def write_record(path: Path, layout: SeriesLayout) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({MARK: json.loads(layout.prediction or "{}")}))


def _cells_beyond(mesh: Mesh, seam: Patch, part: int) -> np.ndarray:
    """The place in the flattened grid of the other processor's cell at each face."""
    assert mesh.planes is not None and mesh.gridding.numbers is not None
    numbers, sides = mesh.gridding.numbers, []
    for sign in -1, 1:
        places = [
            np.searchsorted(line, positions + sign * np.diff(line).min() / 4) - 1
            for line, positions in zip(mesh.planes, seam.centres.T, strict=True)
        ]
        sides.append(np.ravel_multi_index(places, numbers.shape, mode="wrap"))
    first, stop = [0, *itertools.accumulate(mesh.counts)][part : part + 2]
    below = numbers.ravel()[sides[0]]
    return np.where((first <= below) & (below < stop), sides[1], sides[0])
