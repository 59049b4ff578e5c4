"""Files in the upstream formats. They use the ordinary libraries and none of our readers, so tests can trust them."""

import io
import json
import zipfile
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import h5py
import numpy as np
import OpenEXR
from PIL import Image


def _made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_h5(path: Path, **values: Any) -> None:
    """As the benchmark does: every key is a dataset, and frames are chunks, shuffled and then LZF."""
    with h5py.File(_made(path), "w") as file:
        for key, value in values.items():
            framed = np.ndim(value) >= 3 and np.size(value)
            options = {"chunks": (1, *value.shape[1:]), "shuffle": True, "compression": "lzf"} if framed else {}
            file.create_dataset(key, data=value, **options)


def write_npz(path: Path, *, deflate: bool = True, **values: Any) -> None:
    (np.savez_compressed if deflate else np.savez)(_made(path), **values)


def write_json(path: Path, value: Any) -> None:
    _made(path).write_text(json.dumps(value, ensure_ascii=False), "utf-8")


def write_mp4(path: Path, frames: Iterable[np.ndarray], fps: Fraction | int = 30, **x264: str) -> None:
    """H.264 from RGB frames with even sides."""
    with av.open(str(_made(path)), "w") as video:
        stream = video.add_stream("libx264", rate=fps, options={"crf": "18", "threads": "1", **x264})
        for frame in frames:
            if not stream.codec_context.is_open:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        video.mux(stream.encode())


def write_pngs(folder: Path, frames: Iterable[np.ndarray], names: Sequence[str] = ()) -> None:
    """Grey, RGB or RGBA frames, or booleans as 0 and 255."""
    for number, frame in enumerate(frames):
        pixels = frame * np.uint8(255) if frame.dtype == bool else frame
        Image.fromarray(pixels).save(_made(folder / f"{names[number] if names else f'{number:05d}'}.png"))


def write_exr_zip(path: Path, depth: Iterable[np.ndarray]) -> None:
    """As ViPE does: a deflated zip of EXR files with one half-float channel, Z."""
    with zipfile.ZipFile(_made(path), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, frame in enumerate(depth):
            header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
            OpenEXR.File(header, {"Z": np.ascontiguousarray(frame, np.float16)}).write(stream := io.BytesIO())
            archive.writestr(f"{number:05d}.exr", stream.getvalue())


def write_cameras(folder: Path, c2w: np.ndarray, lens: Any, hw: Sequence[int]) -> None:
    """`transforms.json`. `lens` is (fx, fy, cx, cy), for all frames or for each."""
    keys, lens = ("fl_x", "fl_y", "cx", "cy"), np.asarray(lens, np.float64)
    frames: list[dict[str, Any]] = [{"file_path": None, "transform_matrix": pose} for pose in c2w.tolist()]
    for frame, own in zip(frames, lens.tolist() if lens.ndim == 2 else ()):
        frame.update(zip(keys, own))
    shared = dict(zip(keys, lens.tolist())) if lens.ndim == 1 else {}
    write_json(folder / "transforms.json", {"w": hw[1], "h": hw[0], **shared, "frames": frames})


def write_manifest(
    folder: Path, cases: list[dict[str, Any]], masks: dict[str, str] | None = None, **protocol: Any
) -> None:
    """`manifest.json`, with a pair for each case that has a target."""
    cases = [{"target_path": None, "pair_id": None, "camera_control": None, **case} for case in cases]
    pairing = [
        {key: case[key] for key in ("pair_id", "source_path", "target_path")} for case in cases if case["target_path"]
    ]
    write_json(
        folder / "manifest.json",
        {
            "protocol": {"has_target": bool(pairing), "num_frames": None, "fps": None, **protocol},
            "pairing": pairing,
            "cases": cases,
            "extensions": {"masks": {path: {"meaning": meaning} for path, meaning in (masks or {}).items()}},
        },
    )
