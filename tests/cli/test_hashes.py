"""`check --deep` against the hashes that the Hub lists."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from huggingface_hub import snapshot_download

from datasets4d.cli import main
from datasets4d.io import hashes
from tests.samples import write_case
from tests.untidy import to_upper_case

FLOW = "real/a/flow.h5"


@pytest.fixture
def check(capsys):
    def check(*arguments):
        capsys.readouterr()
        status = main(["check", *map(str, arguments), "--deep", "--json"])
        (found,) = json.loads(capsys.readouterr().out)["configs"].values()
        assert status == bool(found["faults"])
        return found["faults"], "\n".join(found["notes"])

    return check


@pytest.fixture
def published(tmp_path):
    write_case(tmp_path / "published", "real", "a", 4, 16, 20, media=True)
    (tmp_path / "published/metadata.jsonl").write_text('{"case": "a", "note": 1}\n')
    return tmp_path / "published"


@pytest.fixture
def repo(published, hub, monkeypatch):
    monkeypatch.setattr(hashes, "PIECE_BYTES", 5000)  # so that a file takes several
    return hub.publish(published)


@pytest.fixture
def copy(published, tmp_path):
    return shutil.copytree(published, tmp_path / "copy")


def flip_a_bit(path):
    """An LZF chunk ends in a literal, so h5py reads another flow without complaint."""
    with h5py.File(path) as file:
        before, chunk = file["flow"][()], file["flow"].id.get_chunk_info(0)
    data = bytearray(path.read_bytes())
    data[chunk.byte_offset + chunk.size - 1] ^= 1
    path.write_bytes(data)
    with h5py.File(path) as file:
        assert chunk.filter_mask == 0 and not np.array_equal(file["flow"][()].view("u2"), before.view("u2"))


def assert_only(found, *names):
    faults, _ = found
    assert len(faults) == len(names), faults
    assert all(f"{name}: its hash is not the one" in fault for name, fault in zip(names, faults)), faults


def test_a_copy_that_the_user_names(check, copy, repo):
    faults, notes = check(copy, "--repo", repo)
    assert not faults and "10 files were compared" in notes
    flip_a_bit(copy / FLOW)
    (copy / "metadata.jsonl").write_text('{"case": "a", "note": 2}\n')
    assert_only(check(copy, "--repo", f"{repo}@main"), "metadata.jsonl", FLOW)
    assert_only(check(copy / "real", "--repo", repo), FLOW)
    faults, notes = check(copy)
    assert not faults and "hashes were not compared" in notes
    to_upper_case(copy)
    assert_only(check(copy, "--repo", repo), "METADATA.JSONL", FLOW.upper())


def test_the_revision_counts(check, copy, repo, hub):
    old = hub.main[repo]
    flip_a_bit(copy / FLOW)
    hub.publish(copy, repo)
    assert_only(check(copy, "--repo", repo))
    assert_only(check(copy, "--repo", f"{repo}@{old}"), FLOW)


def test_files_that_the_repo_lacks(check, copy, repo):
    (copy / "real/a").rename(copy / "real/b")
    faults, notes = check(copy, "--repo", repo)
    assert not faults and "lists none: real/b/depth.h5" in notes
    (fault,), _ = check(copy / "real", "--repo", repo)
    assert "it is no copy of" in fault


def test_a_repo_that_serves_other_bytes_than_it_lists(check, published, repo):
    assert_only(check(repo))
    flip_a_bit(published / FLOW)
    assert_only(check(repo), FLOW)


def test_the_hub_cache(check, repo):
    snapshot = Path(snapshot_download(repo, repo_type="dataset"))
    flip_a_bit(snapshot / FLOW)
    for source in (repo, snapshot):
        assert_only(check(source), f"{snapshot.name}/{FLOW}")


def test_a_package_with_a_root(check, copy, repo, hub, tmp_path):
    assert main(["build", str(tmp_path / "package"), repo]) == 0
    package = hub.publish(tmp_path / "package")
    assert "2 files were compared" in check(package, "--root", copy)[1]
    flip_a_bit(copy / FLOW)
    assert_only(check(package))
    for source in (package, tmp_path / "package"):
        assert_only(check(source, "--root", copy), f"copy/{FLOW}")


def test_a_manifest_and_a_picture(check, sample, hub, tmp_path):
    copy = shutil.copytree(sample / "dycheck_eval", tmp_path / "dycheck_eval")
    picture = min(copy.rglob("*.png"))
    for path in (copy / "manifest.json", picture):
        path.write_bytes(path.read_bytes() + b" ")
    names = sorted(["manifest.json", str(picture.relative_to(copy))])
    assert_only(check(copy, "--repo", hub.publish(sample)), *names)


def test_a_hub_that_does_not_list(check, repo, hub, capsys, copy):
    snapshot = snapshot_download(repo, repo_type="dataset")
    hub.hook = lambda request: request.reply(403) if request.verb == "tree" else None
    faults, notes = check(snapshot)
    assert not faults and "hashes were not compared" in notes
    assert main(["check", str(copy), "--deep", "--repo", repo]) == 1
    assert "status 403" in capsys.readouterr().err


def test_a_repo_needs_deep_and_a_folder(copy, repo, capsys):
    assert main(["check", str(copy), "--repo", repo]) == main(["check", repo, "--deep", "--repo", repo]) == 1
    assert capsys.readouterr().err.count("--repo") == 2
