"""The benchmarks' inputs, made once from real videos and kept in the work folder."""

import shutil
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import cycle, islice, pairwise
from pathlib import Path

import av
import cv2
import h5py
import numpy as np

from datasets4d.cli.demo import writers
from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.sample import write_sample_world
from datasets4d.formats.keyframes import camera_path
from datasets4d.kinds.camera_paths import PATHS

GEO4D_HW = (480, 832)


def kept(write: Callable[..., None]) -> Callable[..., Path]:
    """Write into a folder of the work folder once, and return it."""

    @wraps(write)
    def folder(self: Data, *arguments: object) -> Path:
        root = self.work / "-".join(map(str, (write.__name__, *arguments)))
        if not (root / ".done").exists():
            shutil.rmtree(root, ignore_errors=True)
            root.mkdir(parents=True)
            write(self, root, *arguments)
            (root / ".done").touch()
        return root

    return folder


def footage(video: Path, count: int, hw: Sequence[int], skip: int = 0) -> np.ndarray:
    with av.open(str(video)) as opened:
        frames = [
            cv2.resize(f.to_ndarray(format="rgb24", threads=1), hw[::-1], interpolation=cv2.INTER_CUBIC)
            for f in islice(opened.decode(video=0), count + skip)
        ]
    return np.stack(list(islice(cycle(frames + frames[-2:0:-1]), skip, skip + count)))


def link(target: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copytree(target, path, copy_function=lambda old, new: Path(new).hardlink_to(old))


class Data:
    """Each method gives the folder of a source."""

    def __init__(self, work: Path, videos: Sequence[Path]) -> None:
        self.work, self.videos = work / "+".join(video.stem for video in videos), videos

    @kept
    def real(self, root: Path, height: int, width: int, frames: int) -> None:
        """A case for each video. OpenCV's DIS flow is as noisy in its low bits as RAFT's, so it compresses alike."""
        rng, estimator = np.random.default_rng(0), cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        for video in self.videos:
            rgb, folder, shape = (
                footage(video, frames, (height, width)),
                root / "real" / video.stem,
                [frames, height, width],
            )
            grey = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in rgb])
            flow = np.stack([estimator.calc(a, b, None).astype("f2") for a, b in pairwise(grey)])
            writers.write_h5(
                folder / "flow.h5", flow=flow, valid=np.ones(flow.shape[:3], bool), stride=1, model="dis", iterations=12
            )
            grid = [round(518 * side / min(height, width)) for side in (width, height)]
            disparity = np.stack([cv2.GaussianBlur(cv2.resize(g, grid).astype("f4"), (0, 0), 9) for g in grey])
            writers.write_h5(folder / "depth.h5", disparity=disparity.astype("f2"), shape=shape, stride=1, fps=30.0)
            tracks = (rng.random((2000, 1, 2)) * (width, height) + rng.normal(size=(2000, frames, 2)).cumsum(1)).astype(
                "f4"
            )
            queries, visible = np.c_[np.zeros(2000, "f4"), tracks[:, 0]], rng.random((2000, frames)) < 0.9
            writers.write_npz(
                folder / "tracks.npz",
                tracks=tracks,
                visible=visible,
                queries=queries,
                on_mask=visible[:, 0],
                shape=shape,
                stride=1,
            )
            points = cv2.GaussianBlur(rgb[0].astype("f4"), (0, 0), 5)
            writers.write_npz(
                folder / "moge.npz",
                points=points,
                mask=grey[0] < 250,
                intrinsics=np.eye(3, dtype="f4"),
                shape=shape[1:],
            )
            for name, key in (
                ("semantic_dinov3", "embeddings"),
                ("semantic_tips", "embeddings"),
                ("geophys_dinov3", "trajectory"),
            ):
                writers.write_npz(
                    folder / f"{name}.npz",
                    deflate=False,
                    stride=1,
                    **{key: rng.normal(size=(frames, 1024)).astype("f4")},
                )
            writers.write_mp4(root / "videos" / f"{video.stem}.mp4", rgb, threads="2")
            writers.write_npz(root / "annotations" / video.stem / "dynamic_mask.npz", mask=(grey > 140).astype("u1"))

    def typical(self) -> Path:
        """The published cases average about 130 frames of 720p."""
        return self.real(720, 1280, 131)

    @kept
    def many(self, root: Path, count: int) -> None:
        """Typical cases, as hard links."""
        cases = sorted((self.typical() / "real").iterdir())
        for number in range(count):
            link(cases[number % len(cases)], root / "real" / f"case_{number:04d}")

    @kept
    def copies(self, root: Path, height: int, width: int, frames: int, count: int) -> None:
        """Cases with their videos, as hard links."""
        original = self.real(height, width, frames)
        (root / "videos").mkdir()
        for number in range(count):
            name = self.videos[number % len(self.videos)].stem
            link(original / "real" / name, root / "real" / f"case_{number:04d}")
            (root / "videos" / f"case_{number:04d}.mp4").hardlink_to(original / "videos" / f"{name}.mp4")

    @kept
    def long(self, root: Path) -> None:
        """300 frames of 1080p flow."""
        (root / "real/long").mkdir(parents=True)
        with (
            h5py.File(min(self.real(1080, 1920, 17).glob("real/*/flow.h5"))) as short,
            h5py.File(root / "real/long/flow.h5", "w") as file,
        ):
            flow = file.create_dataset_like("flow", short["flow"], shape=(299, 1080, 1920, 2))
            for frame in range(299):
                mask, chunk = short["flow"].id.read_direct_chunk((frame % 16, 0, 0, 0))
                flow.id.write_direct_chunk((frame, 0, 0, 0), chunk, mask)

    @kept
    def synthetic(self, root: Path) -> None:
        """Extracted depth, written again by h5py."""
        write_sample_world(root / "world", frames=40, height=720, width=1280, seed=0)
        extract_world(root / "world", root / "extracted")
        with h5py.File(root / "extracted/depth.h5") as file:
            writers.write_h5(root / "synthetic/a/depth.h5", **{key: file[key][()] for key in file})

    @kept
    def geo4d(self, root: Path, config: str, sources: int, cases_each: int, frames: int) -> None:
        """One set at 832x480. Sources past the sixth are hard links to earlier ones, and all share their controls."""
        folder, c2w, lens = root / f"{config}_eval", camera_path("orbit_left", frames), (700, 700, 416, 240)
        for name in PATHS:
            writers.write_cameras(folder / "camera_controls" / name, camera_path(name, source_c2w=c2w), lens, GEO4D_HW)
        for number in range(sources):
            sequence = folder / "source" / f"{number:05d}"
            if number >= 6:
                link(folder / "source" / f"{number % 6:05d}", sequence)
                continue
            rgb = footage(self.videos[number % len(self.videos)], frames, GEO4D_HW, 5 * number)
            writers.write_cameras(sequence, c2w, lens, GEO4D_HW)
            if config == "spatialvid":
                writers.write_pngs(sequence / "rgb", rgb)
            else:
                writers.write_mp4(sequence / "video.mp4", rgb, threads="2")
            if config == "dynpose":
                writers.write_exr_zip(
                    sequence / "extras/depth.zip", (cv2.GaussianBlur(f[..., 1].astype("f4"), (0, 0), 5) for f in rgb)
                )
                writers.write_npz(sequence / "extras/pose.npz", data=c2w.astype("f4"), inds=np.arange(frames))
                writers.write_npz(sequence / "extras/intrinsics.npz", data=np.tile(np.float32(lens), (frames, 1)))
            if config == "vista4d":
                writers.write_pngs(sequence / "dynamic", rgb[..., 1] > 128)
        cases = [
            {
                "case_id": f"{number:05d}_{name}",
                "scene_id": f"{number:05d}",
                "source_path": f"source/{number:05d}",
                "fps": 30,
            }
            | {
                "camera_control": f"camera_controls/{name}/transforms.json",
                "num_frames": frames,
                "caption": "A caption. " * 30,
            }
            for number in range(sources)
            for name in list(PATHS)[:cases_each]
        ]
        writers.write_manifest(folder, cases, {"dynamic": "dynamic"}, height=GEO4D_HW[0], width=GEO4D_HW[1])
