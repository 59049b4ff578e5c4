import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from datasets4d import Clips, LazyArray, collate
from tests.samples import CONFIGS, assert_same, first, stream


@given(
    st.lists(st.integers(1, 20), max_size=4),
    st.integers(1, 9),
    st.none() | st.integers(1, 9),
    st.sampled_from(["drop", "overlap"]),
)
def test_windows_are_those_of_a_plain_loop(counts, length, hop, tail):
    rows = [{"case": str(number), "time": np.arange(count)} for number, count in enumerate(counts)]
    want = [
        (str(number), list(range(start, min(count, start + length))))
        for number, count in enumerate(counts)
        for start in range(max(1, count - length + 1))
        if start % (hop or length) == 0 or (tail == "overlap" and start == count - length)
    ]
    clips = Clips(rows, length, hop=hop, tail=tail, short="keep")
    assert [(clip["case"], clip["time"].tolist()) for clip in clips] == want
    assert len(clips) == len(want) and all(clip["start"] == clip["time"][0] for clip in clips)


def test_short_cases_are_reported(sample):
    with pytest.warns(UserWarning, match="2 of 4 cases have fewer than 4 frames: c_one"):
        clips = Clips(stream(sample, "real"), 4)
    assert (clips.skipped, len(clips), clips[-1]["start"]) == (["c_one", "wisa_80k_06_pouring_red_wine"], 5, 4)
    with pytest.raises(ValueError, match="c_one"):
        Clips(stream(sample, "real"), 4, short="error")
    with pytest.raises(ValueError, match=r"no column 'flw'.*flow"):
        Clips(stream(sample, "real"), columns=["flw"])
    with pytest.raises(IndexError):
        clips[5]


@pytest.mark.parametrize("config", CONFIGS)
def test_a_clip_is_its_rows_window(sample, config):
    row = first(sample, config)
    clip = Clips([row], 3, hop=2)[1]
    assert list(clip) == ["case", "start", *(name for name, value in row.items() if isinstance(value, LazyArray))]
    for name in clip.keys() - {"case", "start", "disparity"}:
        window = np.s_[:, 2:5] if name.startswith("tracks") else np.s_[2:4] if name.startswith("flow") else np.s_[2:5]
        timeless = name.startswith(("track_", "points", "vipe", "fsff"))
        stored = np.asarray(row[name])[:, 6:-6] if (config, name) == ("dynpose", "depth") else np.asarray(row[name])
        stored = stored != 0 if name == "dynamic_mask" else stored
        if config == "camxtime" and not name.startswith("target_"):  # the first target runs backwards
            window = np.s_[8:11]
        assert_same(clip[name], stored[... if timeless else window])


def test_collate_stacks_pads_and_lists(sample):
    rows = list(stream(sample, "real").take(2))
    batch = collate(
        [
            Clips([row], 4, size=(8, 10), columns=["video", "flow", "flow_valid", "tracks", "tracks_visible"])[0]
            for row in rows
        ]
    )
    assert (batch["case"], batch["start"]) == (["a_full", "b_odd"], [0, 0])
    assert (batch["flow"].shape, batch["flow"].dtype, batch["flow_valid"].dtype) == (
        (2, 3, 8, 10, 2),
        torch.float16,
        torch.bool,
    )
    assert (batch["video"][0].dtype, batch["video"][1]) == (torch.uint8, None)
    assert batch["tracks"].shape == (2, 21, 4, 2)
    assert batch["tracks"][1, 5:].isnan().all() and not batch["tracks_visible"][1, 5:].any()
    assert not batch["tracks"][1, :5].isnan().any()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_dataloader_takes_the_rows_themselves(sample, workers):
    rows = stream(sample, "real", columns=["flow", "points_intrinsics", "tracks"])
    want = {row["case"]: row for row in rows}
    lazy = list(DataLoader(rows, batch_size=None, num_workers=workers))
    assert sorted(row["case"] for row in lazy) == list(want)
    for row in lazy:
        assert isinstance(row["flow"], LazyArray)
        assert_same(row["flow"], want[row["case"]]["flow"])
    for batch in DataLoader(rows, batch_size=2, num_workers=workers, collate_fn=collate):
        assert batch["points_intrinsics"].shape == (2, 3, 3)
        for case, flow, tracks in zip(batch["case"], batch["flow"], batch["tracks"], strict=True):
            assert_same(flow, want[case]["flow"])
            assert_same(tracks, want[case]["tracks"])
