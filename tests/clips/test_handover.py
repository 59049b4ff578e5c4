"""A batch on its way to the GPU. Pinned memory is played by ordinary memory, since the tests run without one."""

import copy
import io
import os
import resource

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from datasets4d import Clips, collate
from datasets4d.runtime import shared_memory
from datasets4d.runtime.ranks import cores_of_rank
from tests.samples import assert_same, stream


@pytest.fixture
def pinned(monkeypatch):
    """The addresses of the memory that has been asked for as pinned."""
    kept, empty = [], torch.empty

    def pretend(*shape, pin_memory=False, **options):
        tensor = empty(*shape, **options)
        kept.extend([tensor] if pin_memory else [])
        return tensor

    def is_pinned(tensor):
        return any(tensor.untyped_storage().data_ptr() == own.untyped_storage().data_ptr() for own in kept)

    monkeypatch.setattr(torch, "empty", pretend)
    monkeypatch.setattr(torch.Tensor, "is_pinned", is_pinned)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
    return kept


def mixed_batch():
    rng = np.random.default_rng(0)
    return collate(
        [
            {
                "name": "a",
                "big": rng.random((700, 999)),
                "inner": ({"flag": np.ones(3, bool)}, 1),
                "ragged": np.arange(n),
            }
            for n in (0, 5)
        ]
    )


def test_a_batch_pins_every_tensor_and_stays_as_it_was(pinned):
    batch = mixed_batch()
    got = pin_memory(batch)
    assert (got["name"], got["inner"][1], len(pinned)) == (["a", "a"], [1, 1], 4)
    for take in (lambda own: own["big"], lambda own: own["inner"][0]["flag"], lambda own: own["ragged"][1]):
        assert take(got).is_pinned() and not take(batch).is_pinned()
        assert_same(take(got), take(batch))


def test_a_batch_is_a_dict_to_trainers_and_to_torch():
    batch = mixed_batch()
    assert isinstance(batch, dict) and not hasattr(batch, "to")
    for again in (type(batch)({**batch}), type(batch)(batch.items()), copy.copy(batch), copy.deepcopy(batch)):
        assert_same(again["big"], batch["big"])
    assert tree_map(lambda leaf: leaf.half() if torch.is_tensor(leaf) else leaf, batch)["big"].dtype == torch.float16
    torch.save({"big": collate([{"x": np.ones(3)}])}, file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue()), weights_only=True)["big"]["x"].tolist() == [[1, 1, 1]]


def test_a_workers_batch_can_be_saved(sample):
    clips = Clips(stream(sample, "real", cases="a_full"), 6, columns=["video", "flow"])
    (batch,) = DataLoader(clips, 2, num_workers=1, collate_fn=collate, multiprocessing_context="fork")
    torch.save(batch, file := io.BytesIO())
    assert_same(torch.load(io.BytesIO(file.getvalue()))["flow"][1], clips[1]["flow"])


def test_without_workers_frames_are_decoded_into_pinned_memory(sample, pinned):
    def batches(**options):
        clips = Clips(stream(sample, "real", cases="a_full"), 3, columns=["video", "flow"], size=(8, 12), **options)
        return list(DataLoader(clips, 2, collate_fn=collate))

    for got, want in zip(batches(pin_memory=True), batches(), strict=True):
        assert got.pin_memory()["flow"] is got["flow"] and not want["flow"].is_pinned()
        assert_same(got["video"], want["video"])
        assert_same(got["flow"], want["flow"])


def ragged(indices):
    return collate([{"x": np.full(40_000 + index % 2, index, np.int16), "few": np.int8([index])} for index in indices])


def test_a_batch_of_mixed_sizes_takes_one_descriptor():
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    batches = list(DataLoader(range(120), 60, num_workers=1, collate_fn=ragged, multiprocessing_context="fork"))
    assert len(os.listdir("/proc/self/fd")) - before < 10  # noqa: PTH208
    assert [int(own[-1]) for batch in batches for own in batch["x"]] == list(range(120))
    assert torch.cat([batch["few"] for batch in batches])[:, 0].tolist() == list(range(120))


def test_batches_are_right_without_torchs_private_call():
    def forget_it(_):
        torch.UntypedStorage._new_shared_fd_cpu = None

    loader = DataLoader(
        range(8), 2, num_workers=1, collate_fn=ragged, worker_init_fn=forget_it, multiprocessing_context="fork"
    )
    assert [int(own[0]) for batch in list(loader) for own in batch["x"]] == list(range(8))


@pytest.mark.parametrize("has_memfd", [True, False])
def test_no_room_for_shared_memory_is_an_error_and_no_stall(monkeypatch, has_memfd):
    def limit_files(_):
        import signal

        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    monkeypatch.setattr(shared_memory, "AVAILABLE", has_memfd and shared_memory.AVAILABLE)
    loader = DataLoader(
        range(8),
        2,
        num_workers=1,
        collate_fn=ragged,
        worker_init_fn=limit_files,
        timeout=60,
        multiprocessing_context="fork",
    )
    with pytest.raises((OSError, RuntimeError), match="too large"):
        list(loader)


SRUN = {"SLURM_JOB_ID": "1", "SLURM_STEP_ID": "0", "SLURM_CPUS_ON_NODE": "16"}


@pytest.mark.parametrize(
    ("variables", "allowed", "share"),
    [
        ({}, 16, 16),
        ({"LOCAL_WORLD_SIZE": "4", "LOCAL_RANK": "0", "WORLD_SIZE": "8"}, 16, 4),
        (SRUN | {"SLURM_STEP_TASKS_PER_NODE": "4"}, 16, 4),
        (SRUN | {"SLURM_STEP_TASKS_PER_NODE": "4"}, 4, 4),
        (SRUN | {"SLURM_STEP_TASKS_PER_NODE": "4(x2),2", "SLURM_NODEID": "2"}, 16, 8),
        (SRUN | {"SLURM_STEP_TASKS_PER_NODE": "1", "LOCAL_WORLD_SIZE": "8"}, 16, 2),
        ({"SLURM_JOB_ID": "1", "SLURM_NTASKS": "16", "SLURM_TASKS_PER_NODE": "16", "SLURM_PROCID": "0"}, 16, 16),
        ({"LOCAL_RANK": "0", "NODE_RANK": "0", "WORLD_SIZE": "2"}, 16, 8),
        ({"LOCAL_RANK": "1", "NODE_RANK": "3", "WORLD_SIZE": "16", "CUDA_VISIBLE_DEVICES": "0,1,2,3"}, 16, 4),
    ],
)
def test_ranks_share_a_machine_under_each_launcher(monkeypatch, variables, allowed, share):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(allowed)), raising=False)
    monkeypatch.setattr("datasets4d.runtime.ranks._quota", lambda: 99)
    monkeypatch.setattr("datasets4d.runtime.ranks._installed_gpus", lambda: 0)
    assert cores_of_rank() == share
