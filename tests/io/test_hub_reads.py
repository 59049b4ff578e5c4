import logging
import multiprocessing
import pickle
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants

import datasets4d
from datasets4d import Clips, DataError, HubError
from datasets4d.formats import lazy
from tests.samples import CONFIGS, assert_same, assert_same_rows, first, forget, run_python, stored, stream, write_case


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets"


def test_listing_moves_little_and_a_second_run_nothing(hub, large):
    repo = hub.publish(large[0])
    first(repo, "real")
    used = hub.reset()
    assert used["bytes"] < 1_000_000 and used["resolve"] == 7
    forget()
    first(repo, "real")
    assert [entry["path"].split("/")[5] for entry in hub.log] == ["revision"]


def test_neighbouring_frames_are_one_request_and_no_resolve(hub, large, flow):
    assert_same(flow[10:14], large[1][10:14])
    used = hub.reset()
    assert (used["resolve"], used["cdn"]) == (0, 1)
    assert used["bytes"] <= 1.05 * sum(flow.reference.lengths[10:14])
    forget()
    assert_same(flow[::9], large[1][::9])
    assert hub.reset()["resolve"] == 1


def test_iteration_reads_a_bounded_way_ahead(hub, large, flow, monkeypatch):
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 8 * large[1][0].nbytes)
    monkeypatch.setattr(lazy, "AHEAD_BYTES", 24 * large[1][0].nbytes)
    frames = iter(flow)
    got = [next(frames)]
    time.sleep(0.3)
    assert sum(flow.reference.lengths[:16]) <= hub.reset()["bytes"] <= 1.05 * sum(flow.reference.lengths[:32])
    assert_same([*got, *frames], large[1])


@pytest.mark.parametrize("fault", [408, 429, 500, 502, 503, "drop", "stall", "short", "whole", "shifted"])
@pytest.mark.parametrize("redirected", [True, False])
def test_a_fault_gives_the_right_values(hub, sample, monkeypatch, fault, redirected):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1)
    hub.redirect_from = 0 if redirected else 1 << 40
    repo = hub.publish(sample)
    for config, column in (("real", "flow"), ("dycheck", "video"), ("dynpose", "depth"))[
        : 1 if fault in (429, "stall") else 3
    ]:
        hub.faults.append(fault)
        array = first(repo, config, columns=column)[column]
        hub.faults.append(fault)
        forget()
        assert_same(array[2:5], first(sample, config)[column][2:5])
        assert not hub.faults


@pytest.mark.parametrize("fault", [500, "drop", "short", 403])
def test_a_fault_that_lasts_is_an_error_with_the_file_and_no_signature(hub, large, flow, fault):
    hub.faults.extend([fault] * 30)
    with pytest.raises(HubError, match=r"real/a/flow\.h5: the Hub failed 6 times in a row at localhost") as caught:
        flow[3]
    assert "signature" not in str(caught.value)
    hub.faults.clear()
    assert_same(flow[3], large[1][3])


def test_the_rate_limit_is_waited_for_aloud_and_not_run_into(hub, sample, caplog):
    hub.rates["resolvers"] = (12, 3)
    with caplog.at_level(logging.WARNING):
        assert_same(first(hub.publish(sample), "dycheck")["video"], first(sample, "dycheck")["video"])
    assert "token" in caplog.text and "streaming=False" in caplog.text
    assert 429 not in [entry["status"] for entry in hub.log]


def test_an_expired_redirect_is_resolved_again(hub, large, flow):
    hub.signature += 1
    assert_same(flow[::20], large[1][::20])
    assert 1 <= hub.reset()["resolve"] <= 7


@pytest.mark.parametrize("config", CONFIGS)
def test_a_paged_listing_of_a_renamed_repo(hub, sample, config):
    hub.page, hub.renamed = 3, {f"test/old-{config}": hub.publish(sample)}
    assert_same_rows(stream(f"test/old-{config}", config), stream(sample, config))


def test_main_moving_changes_no_open_dataset(hub, sample, editable):
    repo = hub.publish(sample)
    old, rows = hub.main[repo], stream(repo, "real")
    write_case(editable, "real", "b_odd", 4, 8, 8, seed=8)
    hub.publish(editable, repo)
    assert_same_rows(rows, stream(sample, "real"))
    assert_same_rows(stream(repo, "real"), stream(editable, "real"))
    assert_same_rows(stream(repo, "real", revision=old), stream(sample, "real"))
    with pytest.raises(HubError, match="no such revision"):
        stream(repo, "real", revision="v9")


def test_a_token_opens_a_gated_repo_and_goes_nowhere_else(hub, sample, cache, tmp_path):
    repo = hub.publish(sample)
    hub.gated[repo] = token = "hf_only_here"  # any stream pickles the tokens that stock loads were given
    with pytest.raises(HubError, match=r"gated.*token="):
        first(repo, "real")
    rows = stream(repo, "real", token=token)
    assert_same_rows(rows, stream(sample, "real"))
    assert {entry["token"] for entry in hub.log if entry["kind"] == "cdn"} == {None}
    datasets4d.load_dataset(repo, "real", token=token).save_to_disk(tmp_path / "saved")
    kept = [
        pickle.dumps((rows, list(rows), Clips(rows))),
        *(p.read_bytes() for p in tmp_path.rglob("*") if p.is_file()),
    ]
    assert not any(secret in data for data in kept for secret in (token.encode(), b"signature"))


def test_offline_with_a_warm_cache(hub, sample):
    repo = hub.publish(sample)
    for config in CONFIGS:
        datasets4d.load_dataset(repo, config, columns=["video"])
    first(repo, "real")
    script = """
import sys, datasets4d
for config in sys.argv[2:]:
    print(datasets4d.load_dataset(sys.argv[1], config, split="test", columns=["video"])[0]["video"][:].sum())
try:
    next(iter(datasets4d.load_dataset(sys.argv[1], "real", split="test", streaming=True)))["flow"][0]
except datasets4d.HubError as error:
    print(error)
"""
    hub.reset()
    *sums, error = run_python("-c", script, repo, *CONFIGS, env={"HF_HUB_OFFLINE": "1"}).splitlines()
    assert sums == [str(first(sample, config)["video"][:].sum()) for config in CONFIGS]
    assert "flow.h5: not in the cache" in error and not hub.log


def test_a_hub_that_is_down(hub, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(HubError, match=r"test/any@main: the Hub cannot be reached at 127\.0\.0\.1"):
            stream("test/any", "real")


def test_only_the_selected_files_are_downloaded_and_their_snapshot_loads(hub, sample):
    repo = hub.publish(sample)
    rows = datasets4d.load_dataset(repo, "real", split="test", columns="flow", cases="b_*")
    hub.reset()
    assert_same(rows[0]["flow"], stored(sample, "real", "b_odd", "flow"))
    snapshot = Path(constants.HF_HUB_CACHE, f"datasets--{repo.replace('/', '--')}", "snapshots", hub.main[repo])
    assert not hub.log and [path.name for path in snapshot.rglob("*.*")] == ["flow.h5"]
    assert_same_rows(stream(snapshot, "real"), rows)


@pytest.mark.parametrize("state", ["corrupt", "unwritable"])
def test_a_broken_cache_only_costs_requests(hub, sample, cache, state):
    repo = hub.publish(sample)
    if state == "unwritable":
        cache.touch()  # a file in the folder's place stops root too
    else:
        list(stream(repo, "real"))
        for note in cache.glob("*/*/*/*"):
            note.write_bytes(note.read_bytes().replace(b"1", b"2"))
        forget()
    assert_same_rows(stream(repo, "real"), stream(sample, "real"))


def count_rows(repo):
    assert len(list(stream(repo, "real"))) == 4


def test_processes_that_fill_one_cache_learn_each_file_once(hub, sample):
    count_rows(hub.publish(sample))
    alone, repo = hub.reset(), hub.publish(sample)
    processes = [multiprocessing.get_context("fork").Process(target=count_rows, args=[repo]) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
    assert [process.exitcode for process in processes] == [0] * 4
    assert hub.reset()["requests"] == alone["requests"] + 3  # each asks which commit main is


def test_shuffling_clips_reads_nothing_ahead_of_need(hub, large):
    from torch.utils.data import DataLoader

    clips = Clips([first(hub.publish(large[0]), "real", columns="flow")] * 8, 8, hop=1)
    hub.reset()
    batches = iter(DataLoader(clips, shuffle=True, collate_fn=datasets4d.collate))
    assert len(clips) > 1000 and not hub.log
    batch = next(batches)
    assert hub.reset()["bytes"] <= 1.05 * np.asarray(batch["flow"]).nbytes


def test_a_reference_that_does_not_fit_the_hubs_file_is_refused(flow):
    with pytest.raises(DataError, match="its row says"):
        datasets4d.LazyArray(flow.reference.replace(size=flow.reference.size + 1))[0]
