"""A package that points to a repo is made only from what the repo holds."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from datasets4d.cli import main
from datasets4d.io.hub import Hub
from tests.samples import assert_same, edit_json, first


def build(out, source, config, *options):
    return main(["build", str(out), str(source), "--config", config, *options])


def change_a_byte(path):
    """The size stays, and a JSON file stays valid."""
    data = bytearray(path.read_bytes())
    at = data.index(b"1") if path.suffix == ".json" else len(data) // 2
    data[at] ^= 2
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("config", "pattern"),
    [
        ("vista4d", "vista4d_eval/manifest.json"),
        ("vista4d", "vista4d_eval/**/transforms.json"),
        ("dycheck", "dycheck_eval/**/frame_mapping.json"),
        ("dycheck", "dycheck_eval/**/*.png"),
        ("spatialvid", "spatialvid_eval/**/00012.png"),  # only the moving preview shows it
        ("real", "real/a_full/flow.h5"),
        ("real", "real/a_full/tracks.npz"),
        ("real", "videos/a_full.mp4"),
    ],
)
def test_a_changed_file_of_the_same_size_is_refused(editable, sample, hub, tmp_path, capsys, config, pattern):
    changed = list(editable.glob(pattern))
    for path in changed:
        change_a_byte(path)
    assert build(tmp_path / "out", editable, config, "--repo", hub.publish(sample)) == 1
    said = capsys.readouterr().err
    assert any(f"{path}: its content is not that of the file in hf://" in said for path in changed)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("config", ["real", "dynpose", "dycheck"])
def test_a_true_copy_gives_the_repos_own_package_and_fetches_no_file(sample, hub, tmp_path, config):
    repo = hub.publish(sample)
    assert build(tmp_path / "copy", sample, config, "--repo", repo) == 0
    assert {entry["kind"] for entry in hub.log} == {"api"}
    assert build(tmp_path / "hub", repo, config) == 0
    ours, theirs = ([path.read_bytes() for path in (tmp_path / name).glob("data/*/*")] for name in ("copy", "hub"))
    assert ours == theirs


def test_a_file_that_only_the_copy_has_is_not_read_when_the_manifest_names_it(editable, hub, tmp_path, capsys):
    def name_it(manifest):
        manifest["cases"][0]["caption"] = "notes.txt"

    edit_json(editable / "vista4d_eval/manifest.json", name_it)
    repo = hub.publish(shutil.copytree(editable, tmp_path / "published"))
    (editable / "vista4d_eval/notes.txt").write_text("My private note.")
    assert first(editable, "vista4d")["caption"] == "My private note."
    assert build(tmp_path / "out", editable, "vista4d", "--repo", repo) == 1
    assert "notes.txt" in capsys.readouterr().err


def test_changed_metadata_is_refused(editable, hub, tmp_path, capsys):
    (editable / "metadata.jsonl").write_text('{"case": "a_full", "note": "public"}')
    repo = hub.publish(shutil.copytree(editable, tmp_path / "published"))
    (editable / "metadata.jsonl").write_text('{"case": "a_full", "note": "secret"}')
    assert build(tmp_path / "out", editable, "real", "--repo", repo) == 1
    assert "metadata.jsonl: its content is not" in capsys.readouterr().err


def test_a_file_that_is_only_referred_to_gives_the_repos_values(editable, sample, hub, tmp_path):
    for path in editable.glob("dynpose_eval/**/depth.zip"):
        change_a_byte(path)
    assert build(tmp_path / "out", editable, "dynpose", "--repo", hub.publish(sample)) == 0
    assert_same(first(tmp_path / "out", "dynpose")["depth"], first(sample, "dynpose")["depth"])


def test_a_copy_that_lacks_a_text_file_of_a_case_is_refused(editable, hub, tmp_path, capsys):
    published = shutil.copytree(editable, tmp_path / "published")
    next(published.glob("vista4d_eval/**/transforms.json")).with_name("caption.txt").write_text("A walk.")
    assert build(tmp_path / "out", editable, "vista4d", "--repo", hub.publish(published)) == 1
    assert "caption.txt" in capsys.readouterr().err


def test_files_that_the_copy_lacks_are_listed(editable, sample, hub, tmp_path, capsys):
    (editable / "real/a_full/tracks.npz").unlink()
    assert build(tmp_path / "out", editable, "real", "--repo", hub.publish(sample)) == 0
    assert "does not have them: real/a_full/tracks.npz" in capsys.readouterr().err


def test_without_listed_hashes_the_repos_files_are_compared(editable, sample, hub, tmp_path, monkeypatch):
    monkeypatch.setattr(Hub, "hashes", lambda self, top: {})
    repo = hub.publish(sample)
    assert build(tmp_path / "out", editable, "vista4d", "--repo", repo) == 0
    change_a_byte(editable / "vista4d_eval/manifest.json")
    assert build(tmp_path / "out", editable, "vista4d", "--repo", repo) == 1


def test_a_changed_file_in_the_hub_cache_is_refused(sample, hub, tmp_path, capsys):
    repo = hub.publish(sample)
    snapshot = snapshot_download(repo, repo_type="dataset", allow_patterns="vista4d_eval/manifest.json")
    change_a_byte(Path(snapshot, "vista4d_eval/manifest.json"))
    assert build(tmp_path / "out", repo, "vista4d") == 1
    assert "manifest.json: its content is not" in capsys.readouterr().err
