"""From two baselines' outputs to a LaTeX table: python examples/paper_table.py {real,geo4d} [SOURCE]"""

import argparse
import json
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np

import datasets4d
from datasets4d import geometry
from datasets4d.extract.sample import sheet, write_object, write_video

GRID = 48  # cells along each side of a baseline's mesh
WALL = 3.0  # how far away a scene without depth is taken to be


def write_still_world(row: dict, depth: np.ndarray, folder: Path) -> None:
    """A submission in which nothing moves: one mesh through an (H, W) depth map, seen from the origin."""
    frames, height, width = row["num_frames"], row["height"], row["width"]
    intrinsics = row["points_intrinsics"][:] * [[width], [height], [1]]
    u, v, faces = sheet(GRID, GRID)
    vertices = geometry.unproject(depth, intrinsics)[np.int32(v * (height - 1)), np.int32(u * (width - 1))]
    write_object(folder, 1, [(vertices, faces)] * frames)
    (folder / "dynamics").mkdir()
    (folder / "camera.json").write_text(
        json.dumps({"intrinsics": intrinsics.tolist(), "extrinsic": np.eye(4).tolist()})
    )
    blank = [np.zeros((height, width, 3), np.uint8)] * frames  # these four scores do not look at the pixels
    write_video(folder, blank, height=height, width=width, fps=Fraction(row["fps"]).limit_denominator(1001))


def real_table(source: str, count: int) -> str:
    """Outputs in folders: a flat wall, and a relief of the first frame's depth."""
    cases = datasets4d.load_dataset(source, "real", split=f"test[:{count}]", streaming=True)
    with tempfile.TemporaryDirectory() as outputs:
        for row in cases:
            depth = row["points"][..., 2]
            relief = np.nan_to_num(depth, nan=np.nanmax(depth))
            write_still_world(row, np.full_like(depth, WALL), Path(outputs, "wall", row["case"], "world"))
            write_still_world(row, relief, Path(outputs, "relief", row["case"], "world"))
        scores = {model: datasets4d.score(Path(outputs, model), cases) for model in ("wall", "relief")}
    names = {"dynamic_iou": "IoU", "flow_distribution": "Flow", "track2d_dtw": "Track2D", "depth_error": "Depth error"}
    return datasets4d.report(scores, cases, metrics=names).to_latex()


def copy_source(row: dict) -> dict:
    """A model that ignores the cameras that it is asked for."""
    return {"video": row["video"], "c2w": row["c2w"]}


def warp_source(row: dict) -> dict:
    """The source seen from those cameras, through its depth. Only DynPose has one, so elsewhere it is a wall."""
    goal = "target" if row["control_c2w"] is None else "control"
    c2w, intrinsics = row[f"{goal}_c2w"][:], row[f"{goal}_intrinsics"][:]
    clip = datasets4d.Clips([row], columns=["video", "depth", "c2w", "intrinsics"])[0]  # depth on the video's grid
    depth = np.broadcast_to(WALL, clip["video"].shape[:3]) if clip.get("depth") is None else clip["depth"]
    frames = zip(clip["video"], depth, clip["intrinsics"], clip["c2w"], c2w, intrinsics)
    return {"video": np.stack([geometry.warp(*frame)[0] for frame in frames]), "c2w": c2w}


def holes(output: dict, row: dict) -> float:
    """A metric of our own: the share of pixels that are black."""
    return np.mean([(frame == 0).all(axis=-1).mean() for frame in output["video"]])


def geo4d_table(source: str, count: int) -> str:
    """Outputs straight from functions. A real model's `c2w` would be estimated from its video."""
    sets = {
        config: datasets4d.load_dataset(source, config, split=f"test[:{count}]", streaming=True)
        for config in ("dynpose", "camxtime")
    }
    metrics = ["psnr", "ssim", "rotation_error", holes]
    scores = {
        name: {config: datasets4d.score(model, cases, metrics) for config, cases in sets.items()}
        for name, model in {"copy": copy_source, "warp": warp_source}.items()
    }
    return datasets4d.report(scores, sets, higher_is_better={"holes": False}).to_latex(mean="macro")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=("real", "geo4d"))
    parser.add_argument("source", nargs="?", help="a folder or Hub repo (default: the authors' repo)")
    parser.add_argument("--cases", type=int, default=24, help="how many of each config to score")
    args = parser.parse_args()
    if args.dataset == "real":
        print(real_table(args.source or "4DCodeBench/Dataset-Model-Estimation", args.cases))
    else:
        print(geo4d_table(args.source or "HugMinjun/geo4d_evals", args.cases))


if __name__ == "__main__":
    main()
