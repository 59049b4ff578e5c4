"""Whole files in the Hub cache: fetching them, and loading them when the Hub is gone."""

import json
import os
import shutil
from itertools import product
from pathlib import Path

import pytest
from huggingface_hub import constants, snapshot_download

import datasets4d
from tests.samples import CONFIGS, assert_same, assert_same_rows, forget, run_python, stream

SPENT = 429, b"", {"RateLimit": '"api";r=0;t=280'}


@pytest.mark.parametrize("fault", [500, 503, 403])
def test_a_download_is_tried_again(hub, large, flow, fault):
    hub.faults.extend([fault] * 2)
    rows = datasets4d.load_dataset(flow.reference.source, "real", split="test", columns="flow")
    hub.reset()
    assert_same(rows[0]["flow"], large[1])
    assert not hub.faults and not hub.log


@pytest.fixture(params=["offline", "outage", "spent limit"])
def lose_the_hub(request, hub, monkeypatch):
    def lose():
        forget()
        spent = request.param == "spent limit"
        hub.hook = lambda asked: asked.reply(*(SPENT if spent and asked.verb == "revision" else (503,)))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", request.param == "offline")

    return lose


@pytest.mark.parametrize("by", ["us", "branch", "commit"])
def test_what_anyone_downloaded_loads_without_the_hub(hub, sample, lose_the_hub, by):
    repo = hub.publish(sample)
    if by == "us":
        for config in CONFIGS:
            datasets4d.load_dataset(repo, config)
    else:
        snapshot_download(repo, repo_type="dataset", revision="main" if by == "branch" else hub.main[repo])
    lose_the_hub()
    for config in CONFIGS:
        assert_same_rows(datasets4d.load_dataset(repo, config, split="test"), stream(sample, config))


def test_a_part_of_a_repo_is_never_remembered_as_all_of_it(hub, sample, lose_the_hub, monkeypatch, caplog):
    repo = hub.publish(sample)
    snapshot_download(repo, repo_type="dataset", allow_patterns="real/b_odd/*")
    lose_the_hub()
    assert_same_rows(stream(repo, "real"), stream(sample, "real", cases="b_odd"))
    assert "only its downloaded files are seen" in caplog.text
    hub.calm()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert_same_rows(stream(repo, "real"), stream(sample, "real"))


def test_the_downloaded_commit_wins_over_a_later_one_that_was_only_streamed(hub, sample, large, lose_the_hub, tmp_path):
    repo = hub.publish(sample)
    snapshot_download(repo, repo_type="dataset", allow_patterns="real/*")
    shutil.copytree(large[0], tmp_path / "later")
    (tmp_path / "later/README.md").touch()
    list(stream(hub.publish(tmp_path / "later", repo), "real"))
    snapshot_download(repo, repo_type="dataset", allow_patterns="README.md")
    lose_the_hub()
    assert_same_rows(stream(repo, "real", columns="flow"), stream(sample, "real", columns="flow"))


def test_downloads_are_handed_to_xet(hub, large):
    """The real `hf_xet` fetches the file from the loopback Hub, which is also its proxy for every other host."""
    script = """
import json, sys
from datasets4d.io import Access
counts = []
path = Access.grant("hf_secret").open(sys.argv[1]).download("real/a/flow.h5", progress=counts.append)
print(json.dumps([str(path), sum(counts)]))
"""
    repo = hub.publish(large[0])
    hub.xet, hub.gated[repo] = True, "hf_secret"
    proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), hub.url)
    env = proxies | {"HF_HUB_DISABLE_XET": "0", "HF_XET_TELEMETRY_ENABLED": "0"}
    path, counted = json.loads(run_python("-c", script, repo, env=env))
    want = (large[0] / "real/a/flow.h5").read_bytes()
    assert Path(path).read_bytes() == want
    assert counted == len(want) and path.startswith(os.environ["HF_HUB_CACHE"])
    tokens = {entry["kind"]: entry["token"] for entry in hub.log if "xorb" not in entry["path"]}
    assert (tokens["token"], tokens["xet"]) == ("Bearer hf_secret", "Bearer xet_token") and "cdn" not in tokens


def test_a_copy_of_the_downloads_alone_loads_offline(hub, sample, package, tmp_path, monkeypatch):
    repos = [hub.publish(sample), hub.publish(package)]
    for repo, config in product(repos, CONFIGS):
        datasets4d.load_dataset(repo, config, cache_dir=tmp_path / "cache")
    datasets4d.load_dataset(repos[0], "real", cache_dir=tmp_path / "cache").save_to_disk(tmp_path / "saved")
    forget()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "empty"))
    moved = shutil.move(tmp_path / "cache", tmp_path / "moved")
    for repo, config in product(repos, CONFIGS):
        assert_same_rows(datasets4d.load_dataset(repo, config, split="test", cache_dir=moved), stream(sample, config))
    assert_same_rows(datasets4d.load_from_disk(tmp_path / "saved", cache_dir=moved)["test"], stream(sample, "real"))
