import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from datasets4d.formats import lazy
from datasets4d.formats.chunks import GAP, REQUEST_BYTES, merge
from tests.samples import assert_same, first, stored


@pytest.fixture(scope="module", params=["flow", "video", "tracks"])
def pair(request, sample):
    return first(sample, "synthetic")[request.param], stored(sample, "synthetic", "B_01", request.param, stride=2)


@settings(max_examples=150)
@given(st.data())
def test_any_index_is_numpys(pair, data):
    array, want = pair
    count = len(want)
    frames = st.lists(st.integers(-count, count - 1), max_size=6)
    key = data.draw(
        hnp.basic_indices(want.shape, allow_newaxis=True)
        | hnp.integer_array_indices(want.shape)
        | frames
        | st.tuples(frames, st.slices(want.shape[1]), st.integers(-2, 1))
        | st.tuples(st.none(), frames, st.just(...), st.just(0))
        | st.tuples(st.integers(-count, count - 1), st.slices(want.shape[1]), st.just([1, 0]))
        | hnp.arrays(bool, st.sampled_from([(), want.shape[:1], want.shape[:2]]))
    )
    assert_same(array[key], want[key])


@pytest.mark.parametrize("key", [99, -99, [0, 99], 1.5, "a", (0,) * 5, (..., ...), np.ones(3, bool), (0, 999)])
def test_a_bad_index_is_an_index_error(pair, key):
    with pytest.raises(IndexError):
        pair[0][key]


def test_results_belong_to_the_caller(pair):
    array, want = pair
    for result in (array[1], array[:2], np.asarray(array), next(iter(array))):
        result[...] = 0
    assert_same(array, want)


def test_blocks_join_up(pair, monkeypatch):
    array, want = pair
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 1)
    assert_same(np.stack(list(array)), want)
    assert_same(array[::-1, 2, ..., 1], want[::-1, 2, ..., 1])


def test_it_acts_as_an_array(pair):
    array, want = pair
    assert (array.shape, array.dtype, len(array), array.nbytes) == (want.shape, want.dtype, len(want), want.nbytes)
    assert_same(array == want, want == want)
    assert_same(pickle.loads(pickle.dumps(array)), want)
    assert str(want.shape) in repr(array) and str(want.dtype) in repr(array)
    with pytest.raises(TypeError, match="in place"):
        array += 1


@given(st.lists(st.tuples(st.integers(0, 1 << 17), st.integers(1, 1 << 22)), min_size=1, max_size=30))
def test_merged_requests_cover_each_chunk_once_and_waste_little(gaps_and_lengths):
    edges = np.cumsum(gaps_and_lengths).reshape(-1, 2)
    spans = [tuple(span) for span in edges[::-1].tolist()]
    groups = merge(spans)
    assert sorted(position for group in groups for position in group) == list(range(len(spans)))
    for group in groups:
        asked = spans[group[-1]][1] - spans[group[0]][0]
        assert asked <= min(REQUEST_BYTES, (1 + GAP) * sum(spans[at][1] - spans[at][0] for at in group))
