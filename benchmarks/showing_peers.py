"""Drawing a case with h5py, PyAV, OpenCV and Rerun, at the sizes that `show` uses. As a command: FOLDER OUTPUT."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import av
import cv2
import h5py
import numpy as np
from PIL import Image

from benchmarks import peers

Size = tuple[int, int]  # (width, height), as OpenCV has it


def _small(values: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(values, size, interpolation=cv2.INTER_NEAREST_EXACT)


def _flow_colours(flow: np.ndarray, valid: np.ndarray, size: Size) -> np.ndarray:
    flow = _small(flow.view(np.uint16), size).view(np.float16).astype(np.float32)
    speed, angle = cv2.cartToPolar(*cv2.split(flow), angleInDegrees=True)
    hsv = [
        cv2.convertScaleAbs(angle, alpha=0.5),
        cv2.convertScaleAbs(speed, alpha=25),
        _small(valid * np.uint8(255), size),
    ]
    return cv2.cvtColor(cv2.merge(hsv), cv2.COLOR_HSV2RGB)


def _near_colours(near: np.ndarray) -> np.ndarray:
    return cv2.applyColorMap(cv2.convertScaleAbs(near), cv2.COLORMAP_INFERNO)[..., ::-1]


def _pictures(rgb: np.ndarray, arrays: dict[str, Any], frame: int, size: Size) -> dict[str, np.ndarray]:
    step = min(frame, len(arrays["flow"]) - 1)
    return {
        "video": cv2.resize(rgb, size, interpolation=cv2.INTER_AREA),
        "flow": _flow_colours(arrays["flow"][step], arrays["flow_valid"][step], size),
        "disparity": _small(arrays["disparity"][frame].view(np.uint16), size).view(np.float16).astype(np.float32),
        "mask": _small(arrays["dynamic_mask"][frame].view(np.uint8), size),
    }


def _column(rgb: np.ndarray, arrays: dict[str, Any], frame: int) -> np.ndarray:
    """One frame's five panels, one above the other."""
    size = 288, round(288 * rgb.shape[0] / rgb.shape[1])
    own = _pictures(rgb, arrays, frame, size)
    tracks, step = own["video"] // 2, max(1, len(arrays["tracks"]) // 450)
    trails = arrays["tracks"][::step, max(0, frame - 10) : frame + 1] * (288 / rgb.shape[1])
    cv2.polylines(tracks, trails[arrays["tracks_visible"][::step, frame]].astype(np.int32), False, (255, 220, 90))
    mask = cv2.cvtColor(own["mask"] * np.uint8(255), cv2.COLOR_GRAY2RGB)
    return np.vstack([own["video"], own["flow"], _near_colours(own["disparity"]), tracks, mask])


def _open(root: Path) -> tuple[Path, dict[str, Any]]:
    case = min(root.glob("real/*"))
    flow, tracks = h5py.File(case / "flow.h5"), np.load(case / "tracks.npz")
    return root / f"videos/{case.name}.mp4", {
        "flow": flow["flow"],
        "flow_valid": flow["valid"],
        "disparity": h5py.File(case / "depth.h5")["disparity"],
        "tracks": tracks["tracks"],
        "tracks_visible": tracks["visible"],
        "dynamic_mask": np.load(root / f"annotations/{case.name}/dynamic_mask.npz")["mask"],
    }


def _frames(video: Path) -> Iterator[np.ndarray]:
    with av.open(str(video)) as opened:
        opened.streams.video[0].thread_type = "AUTO"
        for frame in opened.decode(video=0):
            yield frame.to_ndarray(format="rgb24", threads=1)


def sheet_of_case(root: Path) -> Image.Image:
    video, arrays = _open(root)
    frames = np.linspace(0, len(arrays["flow"]), 5).astype(int).tolist()
    return Image.fromarray(np.hstack([_column(peers.video(video, at, at + 1)[0], arrays, at) for at in frames]))


def sheet_of_clip(clip: dict[str, Any]) -> Image.Image:
    frames = np.linspace(0, len(clip["flow"]), 5).astype(int).tolist()
    return Image.fromarray(np.hstack([_column(clip["video"][at], clip, at) for at in frames]))


def write_video(root: Path, out: str) -> None:
    video, arrays = _open(root)
    with av.open(out, "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"crf": "20", "preset": "veryfast"})
        for frame, rgb in enumerate(_frames(video)):
            page = _column(rgb, arrays, frame)
            if not frame:
                stream.height, stream.width = page.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(page, format="rgb24")))
        container.mux(stream.encode())


def write_recording(root: Path, out: str) -> None:
    """Pictures of 640 x 360, a cloud of 30,000 points from fitted disparity, and tracks with 256 trails."""
    import rerun as rr

    video, arrays = _open(root)
    moge, size, cloud = np.load(min(root.glob("real/*/moge.npz"))), (640, 360), (232, 131)
    points, lens = _small(moge["points"], cloud).reshape(-1, 3), np.diag([*size, 1]) @ moge["intrinsics"]
    fit = np.polyfit(_small(arrays["disparity"][0].astype(np.float32), cloud).ravel(), 1 / points[:, 2], 1)
    rays, tracks = points / points[:, 2:], arrays["tracks"] * np.float32(size[0] / moge["shape"][1])
    rr.init("peer")
    rr.save(out)
    rr.log("world/points", rr.Points3D(points), static=True)
    rr.log("world/camera", rr.Pinhole(image_from_camera=lens, resolution=size), static=True)

    def log(frame: int, rgb: np.ndarray) -> None:
        own, visible = _pictures(rgb, arrays, frame, size), arrays["tracks_visible"][:, frame]
        rr.set_time("frame", sequence=frame)
        for name, pixels in (("video", own["video"]), ("flow", own["flow"]), ("near", _near_colours(own["disparity"]))):
            jpeg = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
            rr.log(f"world/camera/{name}", rr.EncodedImage(contents=jpeg.tobytes(), media_type="image/jpeg"))
        rr.log("world/camera/mask", rr.SegmentationImage(own["mask"]))
        depth = 1 / (fit[0] * _small(own["disparity"], cloud).reshape(-1, 1) + fit[1]).astype(np.float32)
        rr.log("world/cloud", rr.Points3D(rays * depth, colors=_small(own["video"], cloud).reshape(-1, 3)))
        rr.log("world/camera/tracks", rr.Points2D(tracks[visible, frame]))
        rr.log("world/camera/trails", rr.LineStrips2D(tracks[::8, max(0, frame - 10) : frame + 1][visible[::8]]))

    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(log, *item) for item in enumerate(_frames(video))]:
            future.result()
    rr.disconnect()


if __name__ == "__main__":
    (write_recording if sys.argv[2].endswith(".rrd") else write_video)(Path(sys.argv[1]), sys.argv[2])
