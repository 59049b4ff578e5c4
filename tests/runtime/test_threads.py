import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from datasets4d.runtime.cache import Cache
from datasets4d.runtime.threads import cores, parallel_map, prefetch_map


@given(st.lists(st.integers(), max_size=40), st.booleans(), st.integers(0, 5))
def test_results_keep_their_order_and_calls_nest(items, remote, depth):
    assert parallel_map(lambda x: sum(parallel_map(abs, [x, 1], remote=remote)), items, remote=remote) == [
        abs(x) + 1 for x in items
    ]
    assert list(prefetch_map(str, items, depth)) == list(map(str, items))


def test_an_error_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda x: 1 / x, range(-50, 50), remote=True)


def threads_used(_):
    return cores(), len(set(parallel_map(lambda _: threading.get_ident(), range(2000))))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_cores_and_are_shared_out_among_workers(monkeypatch):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, list(allowed)[:1])
    try:
        assert threads_used(None) == (1, 1)
    finally:
        os.sched_setaffinity(0, allowed)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(4)))
    monkeypatch.setattr("datasets4d.runtime.ranks._quota", lambda: 99)
    for workers, share in ((2, 2), (3, 1)):
        for allotted, used in DataLoader(
            range(3), num_workers=workers, collate_fn=threads_used, multiprocessing_context="fork"
        ):
            assert used <= allotted == share


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 130))))
def test_memory_stays_within_its_bytes_and_keeps_the_newest(puts):
    memory = Cache(100)
    for key, size in puts:
        memory.put(key, size, size)
        assert size > 100 or memory.get(key) == size
    assert memory.used == sum(memory.pop(key) or 0 for key in range(10)) <= 100
