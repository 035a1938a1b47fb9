"""A frame is known by its values alone, and a run by how its data were read."""

import hashlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_flows import FIELDS, dataset, drifting

from scalesplit import Field, Grid, from_arrays
from scalesplit.data import provenance
from scalesplit.data.provenance import (
    differing_option,
    frame_digest,
    frame_digests,
    reading_options,
    recognise,
)

FRAMES = drifting(times=range(4))
SCALARS = [Field(name) for name in "abcde"]


def test_a_digest_survives_other_names_orders_types_and_blocks(monkeypatch):
    expected = frame_digest(dataset(FRAMES), 0, 1)
    monkeypatch.setattr(provenance, "_BLOCK_VALUES", 100)
    copy = dataset(FRAMES[1:, ::-1].astype(np.float64), fields=SCALARS[:4])
    assert frame_digest(copy, 0, 0) == expected != frame_digest(copy, 0, 1)


def test_stored_digests_never_change():
    frames = np.arange(96, dtype=np.float32).reshape(1, 4, 2, 3, 4)
    assert frame_digest(dataset(frames), 0, 0) == "9bc847b1ba4aa455"


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, FRAMES[0].size - 1), st.integers(0, 31), st.integers(1, 3))
def test_a_digest_sees_every_bit_and_where_it_lies(place, bit, axis):
    frames = np.stack([FRAMES[0], FRAMES[0], np.roll(FRAMES[0], 1, axis)])
    frames[1].reshape(-1).view(np.uint32)[place] ^= np.uint32(1 << bit)
    assert len({frame_digest(dataset(frames), 0, frame) for frame in range(3)}) == 3


def test_a_copy_with_fewer_or_more_fields_is_recognised_but_not_by_a_steady_field():
    steady = np.broadcast_to(FRAMES[:1, :1] ** 2, FRAMES[:, :1].shape)
    trained = dataset(np.concatenate([FRAMES, steady], 1), fields=SCALARS)
    seen = {value for frame in (0, 1) for value in frame_digests(trained, 0, frame)}
    fewer = dataset(FRAMES[:, 1:], fields=FIELDS[1:])
    more = dataset(np.concatenate([steady, 0 * steady, FRAMES[:, :3]], 1), fields=SCALARS)
    for copy in trained, fewer, more:
        assert [recognise(copy, 0, frame, seen) for frame in range(4)] == [1, 1, 0, 0]


def test_the_digests_of_format_1_are_recognised():
    frames = np.random.default_rng(0).random((2, 4, 40, 4, 4), np.float32)
    seen = {hashlib.sha256(frames[0, :, 4:36].tobytes()).hexdigest()[:16]}
    assert [recognise(dataset(frames), 0, frame, seen) for frame in (0, 1)] == [True, False]


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"step": 0.5}, "another --step (0.5, not unset)"),
        ({"periodic": "x,y"}, "another --periodic (xy, not unset)"),
        ({"parameters": "Ra=5"}, "another --parameter (Ra=5.0, not unset)"),
        ({"forcing": "pressure"}, "another --forcing (pressure, not unset)"),
        ({"times": [0, 2, 4, 6]}, "other times"),
        ({"grid": Grid.uniform((12, 10, 8), (2, 2, 2))}, "another grid"),
        ({"fields": SCALARS[:4]}, "other fields"),
        ({"solid": FRAMES[0, 0] > 2}, "other solids (--mask)"),
        ({"lag": 1}, None),
    ],
)
def test_the_option_that_differs_is_named(change, phrase):
    usual = {"fields": FIELDS, "grid": Grid.uniform((12, 10, 8))}
    stored = json.loads(json.dumps(reading_options(from_arrays(FRAMES, **usual))))
    assert (
        differing_option(reading_options(from_arrays(FRAMES, **usual | change)), stored) == phrase
    )
