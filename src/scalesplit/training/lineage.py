"""Recording what a run learns from, and keeping copies of it out of the held-out sets."""

from collections.abc import Iterable

from scalesplit.data.dataset import Dataset, Pair
from scalesplit.data.provenance import frame_digests
from scalesplit.data.splits import Split
from scalesplit.errors import ScaleSplitError
from scalesplit.evaluation.held_out import unseen
from scalesplit.execution.geometries import geometry_digests
from scalesplit.execution.inflows import inflows_of
from scalesplit.model.specification import Provenance
from scalesplit.training.records import Request


def without_copies(data: Dataset, split: Split, inherited: Provenance) -> Split:
    """Without the validation and test pairs that hold a frame of an earlier part."""
    trained = _digests(data, split.train)
    validation = unseen(data, split.validation, trained)
    test = unseen(data, split.test, trained | _digests(data, validation))
    for role, pairs in (("validation", validation), ("test", test)):
        if not pairs:
            raise ScaleSplitError(
                f"Every {role} pair of {data.name} holds a copy of a frame that training would "
                "see; give trajectories or splits that do not overlap."
            )
    if not unseen(data, test, set(inherited.seen_frames), inherited.coarse_shapes):
        raise ScaleSplitError(
            "The --init run has learned from the frames that would test this one."
        )
    return Split(split.train, validation, test)


def record_of(data: Dataset, split: Split, request: Request, inherited: Provenance) -> Provenance:
    trained, validated = _digests(data, split.train), _digests(data, split.validation)
    geometries = geometry_digests(data, {pair.trajectory for pair in split.train})
    return Provenance(
        origin=data.origin,
        fingerprint=request.data_fingerprint,
        seen_frames=tuple(trained | validated),
        validation_frames=tuple(validated - trained),
        seen_geometries=tuple(sorted({*geometries, *inherited.seen_geometries})),
        inflows=inflows_of(data, split.train) if data.statics.has_solids else None,
        coarse_shapes=(data.shape,) if data.fine_shape else (),
    ).including(inherited)


def _digests(data: Dataset, pairs: Iterable[Pair]) -> set[str]:
    places = {(pair.trajectory, frame) for pair in pairs for frame in (pair.start, pair.end)}
    return {digest for place in places for digest in frame_digests(data, *place)}
