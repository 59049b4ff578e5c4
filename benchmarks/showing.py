"""`show` as a picture, a video and a recording, beside the scripts that a user would write for one case."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import h5py
import numpy as np

from benchmarks import showing_peers as peers
from benchmarks.contests import Timed, stream
from benchmarks.data import Data, kept, link
from benchmarks.harness import Contest, Server, command
from datasets4d import Clips, show
from datasets4d.cli.demo.writers import write_npz
from datasets4d.geometry import unproject

COLUMNS = ["video", "flow", "flow_valid", "disparity", "tracks", "tracks_visible", "dynamic_mask"]


@kept
def showable(data: Data, root: Path) -> None:
    """The typical cases, with point maps that agree with their disparity, so that it gives a cloud."""
    for folder in ("real", "videos", "annotations"):
        link(data.typical() / folder, root / folder)
    for case in root.glob("real/*"):
        with h5py.File(case / "depth.h5") as file:
            hw = file["shape"][1:]
            depth = 100 / (20 + cv2.resize(file["disparity"][0].astype("f4"), hw[::-1].tolist()))
        unit = np.float32([[1, 0, 0.5], [0, hw[1] / hw[0], 0.5], [0, 0, 1]])
        points = unproject(depth, np.diag([*hw[::-1], 1]) @ unit)
        (case / "moge.npz").unlink()  # it is a link to the typical case's
        write_npz(case / "moge.npz", points=points, mask=np.ones(hw, bool), intrinsics=unit, shape=hw)


def showing(data: Data, _: Server) -> Iterator[Contest]:
    root, out = showable(data), Path(tempfile.mkdtemp())
    case = min(root.glob("real/*")).name

    def of_row() -> Timed:
        return partial(show, next(iter(stream(root, cases=case))))

    def of_clip(draw: object) -> Timed:
        return partial(draw, Clips(stream(root, cases=case), 16, columns=COLUMNS, size=(288, 512))[0])

    script = "h5py, PyAV, OpenCV script"
    yield Contest("`show(row)`, 131 frames of 720p", of_row, script, lambda: partial(peers.sheet_of_case, root))
    yield Contest("`show(clip)`", partial(of_clip, show), "OpenCV script", partial(of_clip, peers.sheet_of_clip))
    for ending, peer in (("mp4", script), ("rrd", "h5py, PyAV, OpenCV, Rerun script on two threads")):
        yield Contest(
            f"`show -o case.{ending}`, 131 frames of 720p",
            partial(command, "-m", "datasets4d", "show", root, "real", case, "-o", out / f"a.{ending}"),
            peer,
            partial(command, "-m", "benchmarks.showing_peers", root, out / f"b.{ending}"),
        )
