"""Loaders of shuffled clips that a user could write or install. They import nothing of ours, so another Python can run
them: `python -m benchmarks.training_peers NAME JSON` prints the seconds of an epoch.
"""

import json
import multiprocessing
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch.nn.functional import interpolate
from torch.utils.data import DataLoader

BATCH, WORKERS = 8, 2

warnings.filterwarnings("ignore", "The given NumPy array is not writable")


def epoch(loader: Any) -> None:
    """Take every batch, and touch each of its clips."""
    for batch in loader:
        batch["video"][:, 0, 0, 0].sum()


def shuffled(dataset: Any, **options: Any) -> Callable[[], None]:
    return lambda: epoch(DataLoader(dataset, BATCH, True, num_workers=WORKERS, **options))


class FromSources:
    """Clips of the original files, resized by torch. `videos` has each case's video and length."""

    def __init__(
        self, decoder: str, videos: list[Any], length: int, hop: int, size: list[int], columns: list[str]
    ) -> None:
        self.decoder, self.length, self.size, self.columns = decoder, length, size, columns
        self.windows = [(Path(path), start) for path, count in videos for start in range(0, count - length + 1, hop)]
        self.open, self.open_video = cache(h5py.File), cache(self._open_video)

    def __len__(self) -> int:
        return len(self.windows)

    def _open_video(self, path: Path) -> Any:
        from torchcodec.decoders import VideoDecoder

        return VideoDecoder(path, seek_mode="approximate", num_ffmpeg_threads=1)

    def _video(self, path: Path, start: int, stop: int) -> torch.Tensor:
        if self.decoder == "torchcodec":
            return self.open_video(path)[start:stop]
        from benchmarks.peers import video

        return torch.from_numpy(video(path, start, stop, "NONE")).permute(0, 3, 1, 2)

    def __getitem__(self, index: int) -> dict[str, Any]:
        path, start = self.windows[index]
        stop, case = start + self.length, path.parent.parent / "real" / path.stem
        rgb = self._video(path, start, stop)
        scale = torch.tensor([self.size[1] / rgb.shape[3], self.size[0] / rgb.shape[2]])
        item = {"video": interpolate(rgb, self.size, mode="bilinear", antialias=True)}
        if "flow" in self.columns:
            flow = torch.from_numpy(self.open(case / "flow.h5")["flow"][start : stop - 1]).permute(0, 3, 1, 2)
            item["flow"] = interpolate(flow, self.size, mode="nearest-exact").permute(0, 2, 3, 1) * scale.half()
        if "disparity" in self.columns:
            disparity = torch.from_numpy(self.open(case / "depth.h5")["disparity"][start:stop])
            item["disparity"] = interpolate(disparity[:, None].float(), self.size, mode="bilinear", align_corners=True)
        if "tracks" in self.columns:
            item["tracks"] = torch.from_numpy(np.load(case / "tracks.npz")["tracks"][:, start:stop]) * scale
        return item


class FromCopy:
    """Clips of a copy that was resized beforehand: a memory-mapped `<case>/<column>.npy` with frames first."""

    def __init__(self, folder: str, length: int, hop: int) -> None:
        self.length = length
        self.cases = [
            {path.stem: np.load(path, mmap_mode="r") for path in case.glob("*.npy")}
            for case in sorted(Path(folder).glob("*/"))
        ]
        counts = [len(case["video"]) for case in self.cases]
        self.windows = [(at, start) for at, count in enumerate(counts) for start in range(0, count - length + 1, hop)]

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        at, start = self.windows[index]
        return {name: own[start : start + self.length - (name == "flow")] for name, own in self.cases[at].items()}


def from_litdata(folder: str, length: int, hop: int) -> Callable[[], None]:
    """Each clip of the resized copy as a sample of its own, which is how LitData shuffles."""
    import litdata
    from litdata.streaming.cache import Cache

    chunks = Path(f"{folder}-litdata-{length}-{hop}")
    if not (chunks / "index.json").exists():
        chunks.mkdir(exist_ok=True)
        copy, writer = FromCopy(folder, length, hop), Cache(str(chunks), chunk_bytes="64MB")
        for index in range(len(copy)):
            writer[index] = {name: np.array(values) for name, values in copy[index].items()}
        writer.done()
        writer.merge()
    dataset = litdata.StreamingDataset(str(chunks), shuffle=True)
    return lambda: epoch(litdata.StreamingDataLoader(dataset, batch_size=BATCH, num_workers=WORKERS))


def from_torchcodec(**settings: Any) -> Callable[[], None]:
    import torchcodec  # noqa: F401  (before the workers fork)

    return shuffled(FromSources("torchcodec", **settings))


def _random_crops(file: str, size: list[int], count: int, crop: Callable[..., Any]) -> Callable[[], None]:
    """Zoom by 0.8 to 1.5, crop and flip the clip in `file`. `crop` takes maps (T, C, H, W), a box and a filter."""
    torch.set_num_threads(1)
    clip = {name: torch.from_numpy(values) for name, values in np.load(file).items()}
    video, flow = clip["video"].permute(0, 3, 1, 2), clip["flow"].permute(0, 3, 1, 2)
    masks, hw = [clip["flow_valid"][:, None], clip["dynamic_mask"][:, None]], video.shape[2:]

    def run() -> None:
        rng = np.random.default_rng(0)
        for _ in range(count):
            factor = max(size[0] / hw[0], size[1] / hw[1], np.exp(rng.uniform(*np.log([0.8, 1.5]))))
            height, width = (min(whole, round(side / factor)) for side, whole in zip(size, hw))
            box = int(rng.integers(hw[0] - height + 1)), int(rng.integers(hw[1] - width + 1)), height, width
            mirror = rng.random() < 0.5
            maps = [crop(video, box, True), crop(flow, box, False)]
            maps += [crop(mask.view(torch.uint8), box, False) for mask in masks]
            if mirror:
                maps = [own.flip(-1) for own in maps]
            maps[1][:, 0] *= size[1] / width * (-1 if mirror else 1)
            maps[1][:, 1] *= size[0] / height

    return run


def crops_by_torchvision(file: str, size: list[int], count: int) -> Callable[[], None]:
    from torchvision.transforms import InterpolationMode
    from torchvision.transforms.v2.functional import resized_crop

    def crop(maps: torch.Tensor, box: tuple[int, ...], smooth: bool) -> torch.Tensor:
        mode = InterpolationMode.BILINEAR if smooth else InterpolationMode.NEAREST_EXACT
        return resized_crop(maps, *box, size, mode, antialias=smooth)

    return _random_crops(file, size, count, crop)


def crops_by_kornia(file: str, size: list[int], count: int) -> Callable[[], None]:
    from kornia.geometry.transform import resize

    def crop(maps: torch.Tensor, box: tuple[int, ...], smooth: bool) -> torch.Tensor:
        top, left, height, width = box
        inside = maps[..., top : top + height, left : left + width].float()
        return resize(inside, tuple(size), "bilinear" if smooth else "nearest-exact", antialias=smooth)

    return _random_crops(file, size, count, crop)


if __name__ == "__main__":
    multiprocessing.set_start_method("fork")  # the fastest, and what our own side has
    run, seconds = globals()[sys.argv[1]](**json.loads(sys.argv[2])), []
    for _ in range(int(sys.argv[3]) + 1):
        began = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - began)
    print(statistics.median(seconds[1:] or seconds))
