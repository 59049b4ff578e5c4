"""The frame cache changes no value, and whatever happens to it costs only time."""

import errno
import multiprocessing
import os
import shutil
import signal
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import datasets4d
from datasets4d import Clips, DataError, collate
from datasets4d.cli import main
from datasets4d.cli.demo import writers
from datasets4d.clips.cache.entry import Entry
from datasets4d.clips.cache.folder import CacheFolder, as_bytes
from datasets4d.clips.column import Column
from tests.samples import CONFIGS, assert_same, assert_same_rows, forget, moving_frames, stream

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be resized", "ignore:.*fewer than")


@pytest.fixture
def decodes(monkeypatch, tmp_path):
    """How often each frame of each array has been read from its source, by any process."""
    log = tmp_path / "decodes.log"
    log.touch()
    for method, original in (("read", Column.read), ("read_each", Column.read_each)):

        def logged(self, frames, *arguments, call=original, **options):
            reference = self.array.reference
            with log.open("a") as file:
                file.writelines(f"{reference.path} {reference.key} {frame}\n" for frame in frames if reference.path)
            return call(self, frames, *arguments, **options)

        monkeypatch.setattr(Column, method, logged)

    def since_last_asked():
        counts = Counter(log.read_text().splitlines())
        log.write_text("")
        return counts

    return since_last_asked


def pairs(source, **options):
    cases = stream(source, "real", cases="a_full")
    return Clips(cases, 2, hop=1, **{"columns": ["video", "flow", "tracks"], "size": (20, 28), **options})


def used(folder):
    return sum(path.stat().st_size for path in folder.glob("*.frames"))


@pytest.mark.parametrize("size", [None, (20, 28)])
@pytest.mark.parametrize("config", CONFIGS)
def test_cached_clips_equal_uncached_ones_and_need_no_source(sample, tmp_path, decodes, config, size):
    def clips(**options):
        return Clips(stream(sample, config).take(3), 3, hop=2, size=size, **options)

    want = list(clips())
    for item in clips(cache=tmp_path):
        for value in item.values():
            if isinstance(value, np.ndarray):
                value[...] = 0  # it is the caller's
    assert_same_rows(clips(cache=tmp_path), want)
    decodes()
    assert_same_rows(clips(cache=tmp_path), want)
    assert not decodes()


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_decode_each_frame_once_and_fetch_each_byte_once(sample, hub, tmp_path, decodes, context):
    want, clips = list(pairs(sample)), pairs(hub.publish(sample), cache=tmp_path / "frames")
    decodes()
    hub.reset()
    for _ in range(2 if context == "fork" else 1):
        for batch in DataLoader(clips, 3, True, num_workers=2, collate_fn=collate, multiprocessing_context=context):
            for position, start in enumerate(batch["start"]):
                for name in clips.columns:
                    assert_same(batch[name][position], want[start][name])
    assert set(decodes().values()) <= {1}
    files = [sample / path for path in ("videos/a_full.mp4", "real/a_full/flow.h5", "real/a_full/tracks.npz")]
    assert hub.reset()["bytes"] <= sum(path.stat().st_size for path in files)


def test_a_changed_file_or_size_is_not_served_from_the_cache(editable, tmp_path):
    list(pairs(editable, cache=tmp_path))
    assert_same_rows(pairs(editable, cache=tmp_path, size=(8, 8)), pairs(editable, size=(8, 8)))
    writers.write_mp4(editable / "videos/a_full.mp4", moving_frames(12, 48, 64)[::-1])
    assert_same_rows(pairs(editable, cache=tmp_path), pairs(editable))

    clips = Clips(stream(editable, "spatialvid").take(1), columns="video", cache=tmp_path)
    before, picture = clips[0]["video"], editable / "spatialvid_eval/source/generated_1/rgb/00003.png"
    writers.write_pngs(picture.parent, [before[3] // 2], ["00003"])
    again = Clips(stream(editable, "spatialvid").take(1), columns="video", cache=tmp_path)
    assert_same(again[0]["video"], np.concatenate([before[:3], before[3:4] // 2, before[4:]]))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["flip", "cut", "swap", "delete", "clear", "forget"]), st.floats(0, 0.999))))
def test_damage_costs_only_time(sample, tmp_path_factory, harms):
    folder = tmp_path_factory.mktemp("frames")
    want, clips = list(pairs(sample)), pairs(sample, cache=folder)
    kept = clips[0]
    for harm, share in harms[:6]:
        assert_same_rows(clips, want)
        entries = sorted(folder.glob("*.frames"))
        entry = entries[int(share * 1000) % len(entries)]
        data = bytearray(entry.read_bytes())
        data[int(share * len(data))] ^= 1
        {
            "flip": lambda: entry.write_bytes(data),  # noqa: B023
            "cut": lambda: os.truncate(entry, int(share * len(data)) + 1),  # noqa: B023
            "swap": lambda: entry.write_bytes(entries[0].read_bytes()),  # noqa: B023
            "delete": entry.unlink,
            "clear": lambda: shutil.rmtree(folder),
            "forget": forget,
        }[harm]()
    assert_same_rows([kept, *clips], [want[0], *want])


def test_a_damaged_frame_is_mended(sample, tmp_path, decodes):
    pairs(sample, cache=tmp_path).fill()
    for entry in tmp_path.glob("*.frames"):
        entry.write_bytes(entry.read_bytes()[:4096].ljust(entry.stat().st_size, b"x"))
    list(pairs(sample, cache=tmp_path))
    decodes()
    list(pairs(sample, cache=tmp_path))
    assert not decodes()


def test_a_job_that_is_killed_midway_leaves_no_lock_and_no_wrong_frame(sample, tmp_path, monkeypatch):
    def die_while_writing():
        write = Entry.write
        Entry.write = lambda self, frames, *rest: (
            os.kill(os.getpid(), signal.SIGKILL) if 5 in frames else write(self, frames, *rest)
        )
        pairs(sample, cache=tmp_path)[0]

    job = multiprocessing.get_context("fork").Process(target=die_while_writing)
    job.start()
    job.join()
    assert job.exitcode == -signal.SIGKILL
    monkeypatch.setattr("datasets4d.clips.cache.frames.WAIT_SECONDS", 0)
    assert pairs(sample, cache=tmp_path).fill() == 1
    assert_same_rows(pairs(sample, cache=tmp_path), pairs(sample))


@pytest.mark.parametrize("fault", ["full", "no folder"])
def test_a_disk_that_cannot_be_written_costs_only_time(sample, tmp_path, monkeypatch, fault):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = tmp_path / "frames"
    monkeypatch.setattr(os, "pwrite", full) if fault == "full" else folder.write_text("a file is in the way")
    assert_same_rows(pairs(sample, cache=folder), pairs(sample))
    with pytest.warns(UserWarning, match="holds 0 B of"):
        assert pairs(sample, cache=folder).fill() == 0


def test_a_set_past_the_bound_keeps_a_part_and_other_jobs_give_way(sample, tmp_path, decodes):
    folder = tmp_path / "frames"
    pairs(sample, cache=folder).fill()
    whole, theirs = used(folder), folder / "notes.txt"
    theirs.write_text("not an entry")
    for entry in folder.iterdir():
        os.utime(entry, (1, 1))
    options = {"size": (28, 20), "cache": folder, "cache_size": whole * 2 // 3}
    runs = []
    for _ in range(3):
        assert_same_rows(pairs(sample, **options), pairs(sample, size=(28, 20)))
        runs.append({entry.name: entry.stat().st_ino for entry in folder.glob("*.frames")})
        assert 0 < used(folder) <= options["cache_size"]
        for entry in folder.iterdir():
            os.utime(entry, (1, 1))
    assert runs[0] == runs[1] == runs[2] and theirs.exists()
    decodes()
    list(pairs(sample, **options))
    assert 0 < len({line.split()[0] for line in decodes()}) < 3


def test_a_bad_frame_fails_only_its_own_clips(editable, tmp_path):
    (editable / "spatialvid_eval/source/generated_1/rgb/00005.png").write_bytes(b"junk")
    clips = Clips(stream(editable, "spatialvid").take(1), 2, columns="video", cache=tmp_path)
    with pytest.warns(UserWarning, match="cannot be decoded"):
        clips.fill()
    assert clips[1]["video"].shape == clips[3]["video"].shape
    with pytest.raises(DataError, match=r"00005\.png"):
        clips[2]


def test_a_users_own_array_is_cached_by_its_values(sample, tmp_path):
    for value in (1, 2):
        depth = datasets4d.array(np.full((12, 60, 80), value, np.float32), "depth")
        clips = Clips([{"depth": depth}], 4, size=(6, 8), cache=tmp_path)
        assert (clips[0]["depth"] == value).all()


def test_the_command_fills_shows_and_clears(sample, tmp_path, capsys, decodes):
    folder = ["--cache", str(tmp_path / "frames")]
    filling = [str(sample), "real", "a_full", "--columns", "video,flow,tracks", "--size", "20", "28"]
    assert main(["cache", *filling, *folder]) == 0
    assert "3 entries" in capsys.readouterr().out
    decodes()
    list(pairs(sample, cache=folder[1]))
    assert not decodes()
    assert main(["cache", "--clear", *folder]) == 0
    assert "0 entries, 0 B of" in capsys.readouterr().out


def test_sizes_and_the_default_bound(sample, tmp_path):
    assert [as_bytes(size) for size in (5, "20GB", "1.5 KiB", 2e9)] == [5, 20 * 10**9, 1536, 2 * 10**9]
    assert CacheFolder(tmp_path / "new").bound(0) < shutil.disk_usage(tmp_path).free / 2
    for options in ({"cache": True, "cache_size": "lots"}, {"cache": True, "cache_size": -1}, {"cache_size": 5}):
        with pytest.raises(ValueError, match="cache_size"):
            pairs(sample, **options)
