"""Finding what ruins training, in one streamed pass over the frames."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scalesplit.data.checks.frames import Diagnostic, find_bad_frames
from scalesplit.data.checks.summaries import summarise
from scalesplit.data.dataset import Dataset
from scalesplit.data.inference.divergence import NEARLY_FREE, ORDERS
from scalesplit.data.inference.geometry import sample_gradients
from scalesplit.data.naming import is_velocity
from scalesplit.data.provenance import frame_digest
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.grid import AXES
from scalesplit.grid.regions import Region, blocks
from scalesplit.progress import progress_bar

# Correlations between the two frames of a pair.
UNLEARNABLE = 0.2
HARD = 0.6
# Larger blocks fall out of the cache and gain nothing.
_MAX_BLOCK_CELLS = 2**21
# Values in a compressed chunk; a patch has about a hundredth of this many.
SLOW_CHUNK = 2**21


@dataclass(frozen=True)
class Examination:
    findings: list[Diagnostic]
    # Of each channel, over the finite values of all frames.
    minimum: np.ndarray
    maximum: np.ndarray
    # The median over channels, between frames one step apart.
    correlation: float | None
    divergence: float | None


def require_trainable(data: Dataset, max_cells: int) -> None:
    """Raise on the first problem that `inspect` would show, reading `max_cells` at a time."""
    for part in data.parts:
        if not part.store.options.skip_checks:
            _require_sound(part, max_cells)
    if twins := twin_cases(data):
        raise ScaleSplitError(f"{data.name}: {twins[0].message}")


def twin_cases(data: Dataset) -> list[Diagnostic]:
    """Cases that begin with the same two frames, as when a path was copied and not changed."""
    first: dict[tuple[str, str], int] = {}
    findings = []
    for trajectory in range(data.trajectory_count if len(data.parts) > 1 else 0):
        checked = not data.case_data(trajectory)[0].store.options.skip_checks
        if checked and data.frame_count(trajectory) > 1:
            opening = frame_digest(data, trajectory, 0), frame_digest(data, trajectory, 1)
            case = data.case_of(trajectory)
            if (twin := first.setdefault(opening, case)) != case:
                ours, theirs = data.case_name(case), data.case_name(twin)
                message = f"The case '{ours}' begins with the frames of '{theirs}'."
                findings.append(Diagnostic("duplicate", message))
    return findings


def _require_sound(data: Dataset, max_cells: int) -> None:
    findings = examine(data, max_cells).findings
    if problems := [finding.message for finding in findings if finding.is_problem]:
        more = f" `scalesplit inspect` shows {len(problems) - 1} more." * (len(problems) > 1)
        raise ScaleSplitError(f"{data.name}: {problems[0]}{more}")
    for finding in findings:
        if finding.kind != "gap":
            data.note(finding.message)


def examine(data: Dataset, max_cells: int) -> Examination:
    regions = blocks(data.shape, min(max_cells, _MAX_BLOCK_CELLS))
    findings: list[Diagnostic] = []
    correlations = _Correlations(len(data.channels))
    low, high = np.full((2, len(data.channels)), np.nan)
    openings: dict[tuple[bytes, ...], int] = {}
    total, done = sum(map(data.frame_count, range(data.trajectory_count))), 0
    with progress_bar("Checking frames") as show:
        for trajectory in range(data.trajectory_count):
            ends = {pair.end for pair in data.pairs(trajectory)}
            summaries = []
            recent: deque[np.ndarray] = deque(maxlen=data.lag + 1)
            for index in range(data.frame_count(trajectory)):
                summary, sample = summarise(data, index, trajectory, regions)
                summaries.append(summary)
                recent.append(sample)
                if index in ends:
                    correlations.add(recent[0], sample)
                low, high = np.fmin(low, summary.minimum), np.fmax(high, summary.maximum)
                done += 1
                show(done / total)
            findings += find_bad_frames(data, trajectory, summaries)
            opening = tuple(summary.fingerprint for summary in summaries[:2])
            if (
                len(opening) == 2
                and (twin := openings.setdefault(opening, trajectory)) != trajectory
            ):
                message = f"Trajectory {trajectory} begins with the frames of trajectory {twin}."
                findings.append(Diagnostic("duplicate", message))
            findings += _in_statics(data, trajectory, regions)
            findings += _in_forcing(data, trajectory, regions)
    divergence, swapped = _axis_order(data)
    correlation = correlations.median()
    findings += [*_lost_velocity(data), *swapped, *_step(data, correlation), *_slow_layout(data)]
    return Examination(findings, low, high, correlation, divergence)


class _Correlations:
    def __init__(self, channels: int) -> None:
        self._sums, self._counts = np.zeros((2, channels))

    def add(self, *samples: np.ndarray) -> None:
        if samples[0].size and all(np.isfinite(sample).all() for sample in samples):
            start, end = (sample - sample.mean(axis=1, keepdims=True) for sample in samples)
            size = np.linalg.norm(start, axis=1) * np.linalg.norm(end, axis=1)
            varying = (np.ptp(samples[0], axis=1) > 0) & (np.ptp(samples[1], axis=1) > 0)
            self._sums[varying] += (start * end).sum(axis=1)[varying] / size[varying]
            self._counts += varying

    def median(self) -> float | None:
        seen = self._counts > 0
        return float(np.median(self._sums[seen] / self._counts[seen])) if seen.any() else None


def _step(data: Dataset, correlation: float | None) -> Iterator[Diagnostic]:
    if correlation is None or correlation >= HARD:
        return
    remedy = "use a smaller --lag" if data.lag > 1 else "save frames more often"
    verdict = "too long to learn" if abs(correlation) < UNLEARNABLE else "long"
    yield Diagnostic(
        "long_step",
        f"The step is {verdict}: frames one step apart have a correlation of {correlation:.2f}; "
        f"{remedy}.",
        is_problem=abs(correlation) < UNLEARNABLE,
    )


def _lost_velocity(data: Dataset) -> Iterator[Diagnostic]:
    store = data.store
    if store.options.fields is None and not (store.moving.velocity or store.forcing.velocity):
        for name in list(filter(is_velocity, store.left_out))[:1]:
            message = (
                f"The flow has no velocity: '{name}' is left out, since it {store.left_out[name]}. "
                "To do without it, name the other fields with --fields."
            )
            yield Diagnostic("no_velocity", message)


def _slow_layout(data: Dataset) -> Iterator[Diagnostic]:
    arrays = (data.store.variables[name].array for name, _ in data.store.moving.sources)
    chunk = max((getattr(array, "chunks", None) or (1,) for array in arrays), key=math.prod)
    if math.prod(chunk) >= SLOW_CHUNK:
        message = (
            f"Its chunks of {' × '.join(map(str, chunk))} are unpacked whole, which takes time and "
            "their memory; `scalesplit convert` rewrites the data for patch reads."
        )
        yield Diagnostic("slow_layout", message, is_problem=False)


def _axis_order(data: Dataset) -> tuple[float | None, list[Diagnostic]]:
    if not data.store.moving.velocity:
        return None, []
    gradients = sample_gradients(data.store)
    own = gradients.ratio()
    rivals = [order for order in ORDERS[1:] if gradients.is_informative(order)]
    best = min(rivals, key=gradients.least, default=None)
    if best is None or gradients.least(best) > min(NEARLY_FREE, gradients.least() / 2.5):
        return own, []
    if gradients.least() < NEARLY_FREE:
        return own, []
    stored = data.store.variables[data.store.moving.velocity[0][0]].axes
    order = "".join(AXES[best.index(AXES.index(axis))] for axis in stored if axis in AXES)
    message = (
        f"The axes look swapped: the velocity's relative divergence is {own:.2f}, but "
        f"{gradients.least(best):.2f} if the stored order is {order}; add --axes {order}."
    )
    return own, [Diagnostic("swapped_axes", message)]


def _in_forcing(data: Dataset, trajectory: int, regions: Sequence[Region]) -> Iterator[Diagnostic]:
    for index in range(data.frame_count(trajectory) if data.forcing_fields else 0):
        for region in regions:
            finite = np.isfinite(data.read_forcing(index, region, trajectory)).all(axis=(1, 2, 3))
            if not finite.all():
                name = data.forcing_channels[int(finite.argmin())]
                where = f"Frame {index} of trajectory {trajectory}"
                message = f"{where} has NaN, infinite or missing values in the forcing {name}."
                yield Diagnostic("non_finite", message)
                return


def _in_statics(data: Dataset, trajectory: int, regions: Sequence[Region]) -> Iterator[Diagnostic]:
    try:
        data.statics.require_unchanging(trajectory)
    except ScaleSplitError as error:
        yield Diagnostic("moving_solids", str(error))
    if data.store.fixed.fields:
        for region in regions:
            finite = np.isfinite(data.read_static(region, trajectory)).all(axis=(1, 2, 3))
            if not finite.all():
                name = data.static_channels[int(finite.argmin())]
                yield Diagnostic("non_finite", f"The static field {name} holds NaN or infinity.")
                return
