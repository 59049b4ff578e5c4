"""Without a frame cache, a process still fetches a video or a track file only once."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from datasets4d import Clips, collate
from datasets4d.cli.demo import writers
from datasets4d.formats import memory
from datasets4d.io import spill
from datasets4d.io.files import LocalFile
from tests.samples import forget, stream


class CountedFile(LocalFile):
    remote = True

    def __init__(self, path):
        super().__init__(path)
        self.reads = np.zeros(self.size, int)

    def read_into(self, start, buffer):
        self.reads[start : start + len(buffer)] += 1
        super().read_into(start, buffer)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 56))), st.sampled_from([0, 50, 999]))
def test_any_ranges_give_the_files_bytes_and_none_twice(tmp_path_factory, ranges, room):
    (path := tmp_path_factory.mktemp("spill") / "file").write_bytes(bytes(range(256)))
    forget()
    spill._spill().room = room
    with CountedFile(str(path)) as file:
        for start, length in ranges:
            assert spill.fetched_once(file).read(start, start + length) == bytes(range(start, start + length))
        assert room < 256 or file.reads.max() <= 1
        assert 0 <= spill._spill().room <= room


@pytest.mark.parametrize("capacity", [0, 1 << 28])
def test_an_epoch_fetches_each_file_once_whatever_the_memory(tmp_path, hub, monkeypatch, capacity):
    rng = np.random.default_rng(0)
    writers.write_mp4(tmp_path / "videos/a.mp4", rng.integers(0, 256, (40, 96, 128, 3), np.uint8), g="20")
    writers.write_npz(tmp_path / "real/a/tracks.npz", tracks=rng.random((900, 40, 2), np.float32), shape=[40, 96, 128])
    monkeypatch.setattr(memory.decoded, "capacity", capacity)
    clips = Clips(stream(hub.publish(tmp_path), "real", columns=["video", "tracks"]), 2, hop=1)
    hub.reset()
    assert sum(len(batch["start"]) for batch in DataLoader(clips, 8, True, num_workers=1, collate_fn=collate)) == 39
    assert hub.reset()["bytes"] < 1.1 * sum(path.stat().st_size for path in tmp_path.rglob("*.*"))
