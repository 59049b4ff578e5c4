"""What a user would write without datasets4d. `python -m benchmarks.peers NAME ARGUMENT...` runs one as a command."""

import io
import json
import os
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import av
import h5py
import numpy as np
from PIL import Image


def video(path: Path, start: int = 0, stop: int | None = None, threads: str = "AUTO") -> np.ndarray:
    """PyAV, seeking to the keyframe before `start`."""
    with av.open(str(path)) as opened:
        stream, frames = opened.streams.video[0], []
        stream.thread_type, step = threads, round(1 / (stream.average_rate * stream.time_base))
        opened.seek(start * step, stream=stream)
        for frame in opened.decode(stream):
            if frame.pts >= start * step:
                frames.append(frame.to_ndarray(format="rgb24", threads=1))
            if start + len(frames) == stop:
                break
    return np.stack(frames)


def pngs(paths: list[Path]) -> np.ndarray:
    return np.stack([np.asarray(Image.open(path)) for path in paths])


def exr(path: Path) -> np.ndarray:
    import OpenEXR

    with zipfile.ZipFile(path) as archive:
        return np.stack(
            [OpenEXR.File(io.BytesIO(archive.read(name))).channels()["Z"].pixels for name in archive.namelist()]
        )


class FlowClips:
    """A Dataset that keeps its files open."""

    def __init__(self, root: Path, length: int, hop: int) -> None:
        self.root, self.length, self.windows = root, length, []
        self.open = cache(h5py.File)
        for path in sorted(root.glob("real/*/flow.h5")):
            with h5py.File(path) as file:
                self.windows += [(path, start) for start in range(0, len(file["flow"]) + 2 - length, hop)]

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        path, start = self.windows[index]
        return {key: self.open(path)[key][start : start + self.length - 1] for key in ("flow", "valid")}


class HubFlowClips(FlowClips):
    """The same over the Hub. Each worker opens its own files, with blocks of 64 kB."""

    def __init__(self, repo: str, length: int, hop: int) -> None:
        from huggingface_hub import HfFileSystem

        def open_file(path: str) -> h5py.File:
            return h5py.File(HfFileSystem().open(path, block_size=1 << 16))

        self.length, self.open, self.windows = length, cache(open_file), []
        for path in HfFileSystem().glob(f"datasets/{repo}/real/*/flow.h5"):
            with open_file(path) as file:
                self.windows += [(path, start) for start in range(0, len(file["flow"]) + 2 - length, hop)]


class FullClips(FlowClips):
    """Video, flow, disparity and tracks on one grid."""

    size: tuple[int, int] | None = None

    def __getitem__(self, index: int) -> dict[str, Any]:
        import torch
        from torch.nn.functional import interpolate

        path, start = self.windows[index]
        stop, case = start + self.length, path.parent
        rgb = torch.from_numpy(video(self.root / "videos" / f"{case.name}.mp4", start, stop))
        flow = torch.from_numpy(self.open(path)["flow"][start : stop - 1])
        disparity = torch.from_numpy(self.open(case / "depth.h5")["disparity"][start:stop])
        tracks = torch.from_numpy(np.load(case / "tracks.npz")["tracks"][:, start:stop])
        disparity = interpolate(
            disparity[:, None].float(), self.size or flow.shape[1:3], mode="bilinear", align_corners=True
        )
        if self.size:
            scale = torch.tensor([self.size[1] / flow.shape[2], self.size[0] / flow.shape[1]])
            rgb = interpolate(rgb.permute(0, 3, 1, 2), self.size, mode="bilinear", antialias=True)
            flow = (
                interpolate(flow.permute(0, 3, 1, 2), self.size, mode="nearest-exact").permute(0, 2, 3, 1)
                * scale.half()
            )
            tracks = tracks * scale
        return {"video": rgb, "flow": flow, "disparity": disparity, "tracks": tracks}


def shapes(root: Path | str) -> list[dict[str, Any]]:
    """Every case's shapes and scalars, from the headers."""
    rows = []
    for case in sorted(Path(root).glob("real/*")):
        rows.append(row := {"case": case.name})
        for path in case.glob("*.h5"):
            with h5py.File(path) as file:
                row |= {key: value.shape if value.ndim > 1 else str(value[()]) for key, value in file.items()}
        for path in case.glob("*.npz"):
            with zipfile.ZipFile(path) as archive:
                for name in archive.namelist():
                    np.lib.format.read_magic(member := archive.open(name))
                    row[name] = np.lib.format.read_array_header_1_0(member)[0] or str(member.read())
    return rows


def read_all(root: str) -> None:
    """Decode every array, to see that it can be."""
    for path in Path(root).rglob("*.*"):
        if path.suffix == ".mp4":
            video(path)
        elif path.suffix == ".npz":
            dict(np.load(path))
        elif path.suffix == ".h5":
            with h5py.File(path) as file:
                for value in file.values():
                    for frame in range(len(value) if value.ndim > 2 else 0):
                        value[frame]


def _pictures(case: Path, frames: list[int], step: int = 1) -> list[Image.Image]:
    """Flow, disparity and video at these frames. Only every `step`th pixel is coloured."""
    with h5py.File(case / "flow.h5") as flows, h5py.File(case / "depth.h5") as depths:
        flow, near = (  # h5py is many times slower with a list of frames as its index
            np.stack([own[frame][::step, ::step] for frame in frames]).astype("f4")
            for own in (flows["flow"], depths["disparity"])
        )
    speed = np.hypot(flow[..., 0], flow[..., 1])
    hsv = np.stack([np.arctan2(flow[..., 1], flow[..., 0]) / (2 * np.pi) % 1, speed / speed.max(), speed * 0 + 1], -1)
    pictures = [Image.frombytes("HSV", own.shape[1::-1], (255 * own).astype("u1").tobytes()) for own in hsv]
    pictures += [Image.fromarray((255 * own / near.max()).astype("u1")) for own in near]
    if (path := case.parent.parent / "videos" / f"{case.name}.mp4").exists():
        pictures += [Image.fromarray(video(path, frame, frame + 1)[0]) for frame in frames]
    return [picture.convert("RGB").resize((288, 162)) for picture in pictures]


def sheet(case: str, out: str) -> None:
    """Five frames of flow, disparity and video on one page."""
    pictures = _pictures(Path(case), [0, 32, 65, 97, 129])
    Image.fromarray(np.vstack([np.hstack(pictures[at : at + 5]) for at in range(0, len(pictures), 5)])).save(out)


def _clip(pictures: list[Image.Image], count: int) -> bytes:
    """An MP4 of `count` frames, with the columns of `_pictures` side by side."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as opened:
        stream = opened.add_stream("libx264", rate=5, options={"crf": "26", "preset": "superfast"})
        stream.codec_context.width, stream.codec_context.height = 192 * len(pictures) // count, 108
        for frame in range(count):
            pixels = np.hstack([picture.resize((192, 108)) for picture in pictures[frame::count]])
            opened.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        opened.mux(stream.encode())
    return file.getvalue()


def table(root: str, out: str) -> None:
    """A Parquet file of shapes, still previews and a moving one of 11 frames, a case on each core."""
    import datasets

    frames = [*range(0, 130, 13), 129]

    def with_previews(row: dict[str, Any]) -> dict[str, Any]:
        pictures = _pictures(Path(root, "real", row["case"]), frames, step=4)
        stills = dict(zip(("flow", "depth"), pictures[len(frames) // 2 :: len(frames)]))
        return {"shapes": json.dumps(row), "clip": _clip(pictures, len(frames)), **stills}

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows = list(pool.map(with_previews, shapes(root)))
    datasets.Dataset.from_list(rows).to_parquet(f"{out}/rows.parquet")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
