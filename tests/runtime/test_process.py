"""Forks, and platforms without them."""

import multiprocessing
import threading

import h5py
import numpy as np
import pytest

from datasets4d.formats.memory import decoded, paused_decoders
from datasets4d.io.files import descriptions
from datasets4d.runtime import process
from datasets4d.runtime.cache import Cache
from tests.samples import assert_same, first, run_python, stream

FORK = multiprocessing.get_context("fork")


def in_a_fork(function):
    child = FORK.Process(target=function)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_child_starts_with_nothing_of_its_parents(sample):
    first(sample, "real")["tracks"][0]
    value = process.PerProcess(object)
    parents = value()

    def child():
        assert value() is not parents and decoded.used == descriptions.used == 0

    in_a_fork(child)
    assert value() is parents and decoded.used and descriptions.used


def test_frames_do_not_evict_decoders_or_layouts(sample):
    first(sample, "real")["video"][2]
    before = paused_decoders.used, descriptions.used
    decoded.put("a whole cache of frames", object(), decoded.capacity)
    assert all(before) and (paused_decoders.used, descriptions.used) == before


@pytest.mark.parametrize(
    ("config", "column"),
    [
        ("real", "flow"),
        ("real", "video"),
        ("real", "tracks"),
        ("dynpose", "depth"),
        ("dycheck", "video"),
        ("real", "gzip"),
    ],
)
@pytest.mark.parametrize("listed", [True, False])
def test_a_fork_does_not_wait_for_a_thread_that_waits_for_the_network(hub, editable, config, column, listed):
    if column == "gzip":  # only h5py reads this layout
        column, flow = "flow", np.random.default_rng(0).random((11, 48, 64, 2)).astype("f2")
        with h5py.File(editable / "real/a_full/flow.h5", "w") as file:
            file.create_dataset("flow", data=flow, compression="gzip")
            file["valid"] = np.ones(flow.shape[:3], bool)
    repos, want = [hub.publish(editable) for _ in range(2)], first(editable, config)[column][:]
    row = first(repos[0], config, columns=column) if listed else None
    waiting, forked, got = threading.Event(), threading.Event(), []

    def stall(request):
        if request.repo == repos[0] and request.kind == "cdn":
            waiting.set()
            forked.wait(30)

    hub.hook = stall
    reader = threading.Thread(target=lambda: got.append((row or first(repos[0], config, columns=column))[column][:]))
    reader.start()
    assert waiting.wait(30)
    in_a_fork(lambda: assert_same(first(repos[1], config, columns=column)[column], want))
    assert not got
    forked.set()
    reader.join()
    assert_same(got[0], want)


def test_forks_while_other_threads_list_and_read(hub, sample):
    done, want = threading.Event(), first(sample, "real")

    def read(config):
        while not done.is_set():
            hub.windows.clear()
            for row in stream(hub.publish(sample), config).take(2):
                for name in ("video", "flow", "depth"):
                    np.asarray(row.get(name))

    def child():
        row = first(repo, "real")
        for name in ("video", "flow", "tracks"):
            assert_same(row[name], want[name])

    repo = hub.publish(sample)
    readers = [threading.Thread(target=read, args=[config]) for config in ("real", "dynpose", "dycheck")]
    for reader in readers:
        reader.start()
    try:
        for _ in range(12):
            in_a_fork(child)
    finally:
        done.set()
        for reader in readers:
            reader.join()


def test_a_fork_during_the_first_import_and_compilation(sample, tmp_path):
    script = """
import multiprocessing, sys, threading, time, datasets4d
flow = datasets4d.load_dataset(sys.argv[1], "real", split="test")[0]["flow"]
reader = threading.Thread(target=lambda: flow[0])
reader.start()
children = []
while reader.is_alive() and len(children) < 3:
    time.sleep(0.1)
    children.append(multiprocessing.get_context("fork").Process(target=lambda: flow[0], daemon=True))
    children[-1].start()
for child in children:
    child.join(60)
print({child.exitcode for child in children})
"""
    assert run_python("-c", script, sample, env={"NUMBA_CACHE_DIR": str(tmp_path)}) == "{0}\n"


def test_every_module_imports_without_fork_or_fcntl(sample):
    script = """
import importlib, os, pkgutil, sys
import datasets, filelock, h5py, numba, torch, tqdm.contrib.concurrent  # each has its own way to tell the platform
del os.fork, os.register_at_fork
sys.modules["fcntl"] = None
import datasets4d
for module in pkgutil.walk_packages(datasets4d.__path__, "datasets4d."):
    importlib.import_module(module.name)
print(len(datasets4d.Clips(datasets4d.load_dataset(sys.argv[1], "real"))[0]["flow"]))
"""
    assert run_python("-c", script, sample) == "11\n"


def test_a_limited_cache_holds_less_and_is_whole_again_afterwards():
    cache = Cache(100)
    cache.put("before", 1, 90)
    with cache.limited_to(20):
        for number in range(5):
            cache.put(number, number, 10)
        assert (cache.used, cache.get(4), cache.get(2)) == (20, 4, None)
    assert (cache.capacity, cache.get("before"), cache.get(4)) == (100, 1, None)
