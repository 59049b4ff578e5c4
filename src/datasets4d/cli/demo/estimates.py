"""Sample `real` and `synthetic` cases. Both come from generated worlds, through the extractor: no model is run."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np

from datasets4d.cli.demo.writers import write_h5, write_npz
from datasets4d.extract.outputs import CAMERA
from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.sample import write_sample_world

FRAMES = 24


def write_estimates(root: Path) -> None:
    """Two cases of each kind, in the layout of the benchmark's checkout."""
    for seed, (kind, hw) in enumerate(
        [("synthetic", (180, 320)), ("synthetic", (180, 320)), ("real", (270, 480)), ("real", (320, 240))]
    ):
        case = f"generated_{kind}_{seed % 2 + 1:02d}"
        world, out = root / "data" / kind / case / "world", root / "data" / kind / case / "estimates"
        write_sample_world(world, frames=FRAMES, height=hw[0], width=hw[1], seed=seed)
        extract_world(world, out)
        (root / "cases" / kind / case).mkdir(parents=True)
        shutil.copy(world / "render.mp4", root / "cases" / kind / case / "reference.mp4")
        features = np.random.default_rng(seed).normal(size=(3, FRAMES, 1024)).astype(np.float32)
        write_npz(out / "semantic_dinov3.npz", deflate=False, embeddings=features[0], stride=1)
        write_npz(out / "semantic_tips.npz", deflate=False, embeddings=features[1], stride=1)
        write_npz(out / "geophys_dinov3.npz", deflate=False, trajectory=features[2], layer=18, stride=1)
        if kind == "real":
            _as_real(out, np.array(json.loads((world / "camera.json").read_text())["intrinsics"]))
            shutil.rmtree(world)
            (out / CAMERA).unlink()


def _as_real(out: Path, intrinsics: np.ndarray) -> None:
    """Give ground truth the form of a real case's files."""
    with h5py.File(out / "depth.h5") as file:
        depth, settings = file["depth"][()], {key: file[key][()] for key in ("shape", "fps", "stride")}
    with h5py.File(out / "flow.h5") as file:
        flow = file["flow"][()]
    write_h5(out / "depth.h5", disparity=(10 / depth[:, ::2, ::2]).astype(np.float16), **settings)
    write_h5(out / "flow.h5", flow=flow, valid=np.ones(flow.shape[:3], bool), stride=1, model="generated", iterations=0)
    moving = (np.concatenate([flow, flow[-1:]]) != 0).any(-1)
    write_npz(out.parent / "annotation" / "dynamic_mask.npz", mask=moving.astype(np.uint8))
    height, width = seen_shape = depth.shape[1:]
    y, x = np.indices(seen_shape) + 0.5
    seen = np.isfinite(depth[0])
    points = (
        np.stack([x, y, np.ones_like(x)], -1)
        @ np.linalg.inv(intrinsics).T
        * np.where(seen, depth[0], np.nan)[..., None]
    )
    unit = (intrinsics / [[width], [height], [1]]).astype(np.float32)
    write_npz(
        out / "moge.npz",
        points=points.astype(np.float32),
        mask=seen,
        intrinsics=unit,
        shape=seen_shape,
        model="generated",
    )
