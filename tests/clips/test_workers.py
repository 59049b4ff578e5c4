import json
import sys
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from datasets4d import Clips, collate
from datasets4d.runtime import shared_memory
from tests.conftest import ROOT
from tests.samples import CONFIGS, assert_same, forget, forked, run_python, stored, stream


def digest(batches):
    return [
        {
            name: [np.asarray(value).tobytes() if hasattr(value, "shape") else value for value in values]
            for name, values in batch.items()
        }
        for batch in batches
    ]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_two_epochs_after_reading_in_the_parent(source, hub, method):
    hub.gated[source] = "hf_secret"
    clips = ConcatDataset([Clips(stream(source, config, token="hf_secret").take(2), 5) for config in CONFIGS])
    want = digest(DataLoader(clips, 2, collate_fn=collate))
    unfinished = iter(next(iter(stream(source, "real", token="hf_secret")))["video"])
    next(unfinished)
    loader = DataLoader(
        clips,
        2,
        num_workers=2,
        collate_fn=collate,
        multiprocessing_context=method,
        timeout=120,
        persistent_workers=method != "fork",
    )
    assert digest(loader) == digest(loader) == want


def test_a_spawned_worker_streams_a_gated_repo_and_workers_add_no_requests(hub, sample):
    used = []
    for workers, method in ((0, None), (3, "fork"), (2, "spawn")):
        repo = hub.publish(sample)
        hub.gated[repo] = "hf_secret"
        rows = DataLoader(
            stream(repo, "real", token="hf_secret"),
            batch_size=None,
            num_workers=workers,
            multiprocessing_context=method,
        )
        assert len(list(rows)) == 4
        used.append(hub.reset()["requests"])
        forget()
    assert len(set(used)) == 1


@pytest.mark.parametrize("workers", [0, 2])
def test_stopping_and_resuming_twice_decodes_nothing_skipped(sample, tmp_path, workers):
    def note(clip):
        (tmp_path / f"{clip['case']} {clip['start']}").touch()
        return clip

    def loader():
        clips = Clips(stream(sample, "real", cases=["a_*", "b_*"]), 2, hop=1, columns="flow", transform=note)
        return StatefulDataLoader(
            clips, 2, True, **forked(workers), collate_fn=collate, generator=torch.Generator().manual_seed(0)
        )

    want, got, state = digest(loader()), [], {}
    for steps in (3, 2, None):
        for path in tmp_path.iterdir():
            path.unlink()
        resumed = loader()
        resumed.load_state_dict(state)
        before = {f"{case} {start}" for batch in got for case, start in zip(batch["case"], batch["start"])}
        got += digest(islice(resumed, steps))
        state = resumed.state_dict()
        del resumed
        assert before.isdisjoint(path.name for path in tmp_path.iterdir())
    assert got == want


def numbered(indices):
    batch = collate([{"x": np.full(1 << 19, index, np.uint8)} for index in indices])
    return batch | {"buffers": len(shared_memory._pool())}


@pytest.mark.skipif(sys.platform != "linux", reason="needs memfd")
@pytest.mark.filterwarnings("ignore:.*pin_memory")
@pytest.mark.parametrize("pin_memory", [False, True])
@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_shared_memory_is_reused_and_a_kept_view_never_changes(pin_memory, strategy):
    views = [
        lambda x: x,
        lambda x: x[0, 5:],
        lambda x: x.numpy()[0],
        lambda x: x.detach().view(torch.int8),
        lambda x: torch.from_dlpack(x),
    ]
    loader = DataLoader(
        range(100), num_workers=1, collate_fn=numbered, pin_memory=pin_memory, multiprocessing_context="fork"
    )
    torch.multiprocessing.set_sharing_strategy(strategy)
    try:
        kept, sizes = {}, []
        for index, batch in enumerate(loader):
            assert (batch["x"] == index).all()
            sizes.append(batch["buffers"])
            if index < len(views) or index > 50:
                kept[index] = views[index % len(views)](batch["x"])
    finally:
        torch.multiprocessing.set_sharing_strategy("file_descriptor")
    assert all((np.asarray(view) == index).all() for index, view in kept.items())
    assert sizes[50] <= len(views) + 8 and max(sizes) <= shared_memory.MOST_BUFFERS


def torchrun(*arguments):
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=3",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    return run_python(*launch, *arguments, env={"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"})


def test_the_distributed_example(hub, sample):
    lines = torchrun(ROOT / "examples/distributed.py", hub.publish(sample), "--length", "2").splitlines()
    result = json.loads(lines[-1])
    assert len(set(result["steps"])) == 1 and len(result["steps"]) == 3
    assert sorted(result["clips"]) == sorted(
        [clip["case"], clip["start"]] for clip in Clips(stream(sample, "real"), 2, hop=1)
    )
    assert sorted(result["cases"]) == [row["case"] for row in stream(sample, "real")]


def test_ranks_see_each_case_once_and_add_no_requests(hub, sample, tmp_path):
    (tmp_path / "ranks.py").write_text("""
import json, os, sys, datasets4d
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader
rank, world, seen = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)), []
workers = {"num_workers": 2, "multiprocessing_context": "fork"}
for config in sys.argv[3:]:
    rows = datasets4d.load_dataset(sys.argv[1], config, split="test", streaming=True)
    clips = datasets4d.Clips(rows, columns=[])
    own = DataLoader(split_dataset_by_node(rows, rank, world), batch_size=None, **workers)
    sampled = DataLoader(clips, batch_size=None, sampler=range(rank, len(clips), world), **workers)
    seen += [f"{config} {item['case']}" for item in (*own, *sampled)]
json.dump(seen, open(f"{sys.argv[2]}/{rank}.json", "w"))
""")
    repo = hub.publish(sample)
    for config in CONFIGS:
        list(stream(repo, config))
    alone = hub.reset()["requests"]
    torchrun(tmp_path / "ranks.py", hub.publish(sample), tmp_path, *CONFIGS)
    seen = Counter(item for rank in range(3) for item in json.loads((tmp_path / f"{rank}.json").read_text()))
    assert seen == {f"{config} {row['case']}": 2 for config in CONFIGS for row in stream(sample, config)}
    assert hub.reset()["requests"] <= alone


def test_a_collate_of_ones_own_may_keep_items_that_were_decoded_into_a_batch(sample):
    clips, kept = Clips(stream(sample, "real", cases="a_full"), 2, hop=1, columns=["video", "flow", "disparity"]), []

    def keeping(items):
        kept.extend(items)
        return collate(items), collate(items[::-1]), collate(kept)

    for at, batches in enumerate(
        DataLoader(clips, 2, num_workers=1, collate_fn=keeping, multiprocessing_context="fork")
    ):
        seen = list(clips)[: 2 * at + 2]
        assert digest(batches) == digest(map(collate, (seen[2 * at :], seen[2 * at :][::-1], seen)))


def test_the_main_job(hub, sample):
    """A stream from a slow, rate-limited Hub, through two workers, equals h5py's values."""
    hub.latency, hub.rates["resolvers"] = 0.05, (20, 2)
    clips = Clips(stream(hub.publish(sample), "real", cases="[ab]_*"), 3, hop=2, columns=["flow", "flow_valid"])
    seen = 0
    for batch in DataLoader(clips, 2, True, num_workers=2, collate_fn=collate):
        for name in ("flow", "flow_valid"):
            for case, start, values in zip(batch["case"], batch["start"], batch[name], strict=True):
                assert_same(values, stored(sample, "real", case, name)[start : start + 2])
                seen += 1
    assert seen == 2 * len(clips) == 18 and 403 not in [entry["status"] for entry in hub.log]


def test_workers_that_are_not_forked_get_lambdas_local_classes_and_a_notebooks_functions(sample):
    script = """
import sys, numpy as np, datasets4d
from torch.utils.data import DataLoader

def first_step(clip):
    return np.isfinite(clip["flow"][0]).sum()

def subclass(offset):
    class Shifted(datasets4d.Clips):
        def __getitem__(self, index):
            return self.finish(super().__getitem__(index)) + offset
    return Shifted

cases = datasets4d.load_dataset(sys.argv[1], "real", split="test", cases="a_full")
clips = subclass(1000)(cases, 4, columns="flow", transform=first_step)
clips.finish = lambda count: -count
loaded = DataLoader(clips, None, num_workers=1, multiprocessing_context="forkserver")
print([*map(int, loaded)])
"""
    want = [1000 - int(np.isfinite(clip["flow"][0]).sum()) for clip in Clips(stream(sample, "real", cases="a_full"), 4)]
    assert json.loads(run_python("-c", script, sample)) == want
