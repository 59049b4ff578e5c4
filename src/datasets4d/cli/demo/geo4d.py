"""Samples of the five geo4d sets: a ball that bounces on a tiled floor, seen by each set's kinds of camera."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets4d.cli.demo import writers
from datasets4d.formats.keyframes import camera_path
from datasets4d.kinds.camera_paths import PATHS
from datasets4d.sets.geo4d.facts import PATTERNS

FRAMES = 13
CAPTION = "Generated sample: a ball bounces on a tiled floor."


class Shot(NamedTuple):
    """What a camera sees."""

    rgb: np.ndarray
    depth: np.ndarray
    ball: np.ndarray


class _Studio:
    """Renders the scene at one picture size, and writes sequences."""

    def __init__(self, hw: tuple[int, int]) -> None:
        self.hw, self.lens = hw, (0.9 * hw[1], 0.9 * hw[1], hw[1] / 2, hw[0] / 2)
        self.size: dict[str, Any] = {"height": hw[0], "width": hw[1]}

    def shoot(self, c2w: np.ndarray, times: Sequence[int] | np.ndarray, seed: int) -> Shot:
        """Rays against a sphere and the plane y = 0.5, which is below the cameras."""
        y, x = np.indices(self.hw) + 0.5
        rays = np.stack([(x - self.lens[2]) / self.lens[0], (y - self.lens[3]) / self.lens[1], np.ones_like(x)], -1)
        rays, eye = rays @ c2w[:, None, :3, :3].mT, c2w[:, None, None, :3, 3]
        phase = 0.25 * np.asarray(times) + seed
        centre = np.stack([0.5 * np.sin(phase), 0.25 - 0.35 * np.abs(np.sin(1.7 * phase)), 2 + 0 * phase], -1)
        offset, square = eye - centre[:, None, None], (rays**2).sum(-1)
        half = (offset * rays).sum(-1)
        reach = half**2 - square * ((offset**2).sum(-1) - 0.25**2)
        ball, down = reach > 0, rays[..., 1] > 0.02
        floor = np.where(down, (0.5 - eye[..., 1]) / np.maximum(rays[..., 1], 0.02), np.inf)
        depth = np.where(ball, (-half - np.sqrt(np.abs(reach))) / square, floor)
        point = eye + rays * np.minimum(depth, 99)[..., None]
        tiles = (np.floor(2 * point[..., ::2]).sum(-1) % 2)[..., None]
        light = (0.7 - 1.2 * (point - centre[:, None, None])[..., 1:2]).clip(0, 1)
        rgb = np.where(down[..., None], (205, 203, 196) - 70 * tiles / (1 + depth[..., None] / 4), (150, 190, 235))
        rgb = np.where(ball[..., None], light * np.roll((245, 140, 60), seed), rgb)
        return Shot(rgb.astype(np.uint8), depth, ball)

    def sequence(self, folder: Path, c2w: np.ndarray, times: Any, seed: int, fps: Fraction | int | None) -> Shot:
        """Cameras and pictures: an MP4, or PNGs without `fps`."""
        shot = self.shoot(c2w, times, seed)
        writers.write_cameras(folder, c2w, self.lens, self.hw)
        if fps:
            writers.write_mp4(folder / "video.mp4", shot.rgb, fps)
        else:
            writers.write_pngs(folder / "rgb", shot.rgb)
        return shot

    def controls(
        self, root: Path, scene: str, paths: dict[str, np.ndarray], lens: Any = None, **keys: Any
    ) -> list[Any]:
        """A case for each control."""
        cases = []
        for name, c2w in paths.items():
            writers.write_cameras(
                root / "camera_controls" / scene / name, c2w, self.lens if lens is None else lens, self.hw
            )
            control = f"camera_controls/{scene}/{name}/transforms.json"
            cases.append(_case(f"{scene}_{name}", scene, camera_control=control, **keys))
        return cases


def _case(case: str, scene: str, **keys: Any) -> dict[str, Any]:
    return {"case_id": case, "scene_id": scene, "source_path": f"source/{scene}", "caption": CAPTION, **keys}


def _walk(count: int, side: str = "orbit_left", angle: float = 20) -> np.ndarray:
    return camera_path({"keyframes": [{0: []}, {80: [{side: {"angle": angle, "orbit_radius": 2}}]}]}, count)


def _mapping(folder: Path, name: str, **columns: Any) -> None:
    frames = [dict(zip(columns, values)) for values in zip(*(np.asarray(own).tolist() for own in columns.values()))]
    writers.write_json(folder / "extras" / name, {"frames": frames})


def _dynpose(root: Path, studio: _Studio) -> None:
    cases = []
    for seed, (count, fps) in enumerate([(FRAMES, Fraction(30000, 1001)), (FRAMES + 4, Fraction(25))]):
        scene, c2w = f"generated_{seed + 1}", _walk(count, angle=6)
        folder, steps = root / "source" / scene, np.arange(count)
        shot = studio.sequence(folder, c2w, steps, seed, fps)
        writers.write_exr_zip(folder / "extras/depth.zip", np.pad(shot.depth, [(0, 0), (6, 6), (0, 0)], "edge"))
        writers.write_npz(folder / "extras/pose.npz", data=c2w.astype(np.float32), inds=steps)
        lens = np.tile(np.add(studio.lens, (0, 0, 0, 6)), (count, 1)).astype(np.float32)
        writers.write_npz(folder / "extras/intrinsics.npz", data=lens, inds=steps)
        rate = {"fps": float(fps), "output_fps_rational": f"{fps.numerator}/{fps.denominator}"}
        paths = {name: camera_path(name, source_c2w=c2w) for name in PATHS}
        cases += studio.controls(root, scene, paths, num_frames=count, **rate)
    writers.write_manifest(root, cases, **studio.size)


def _spatialvid(root: Path, studio: _Studio) -> None:
    scene, c2w, times = "generated_1", _walk(FRAMES, angle=6), np.linspace(4, 33, FRAMES).round().astype(int)
    studio.sequence(root / "source" / scene, c2w, times, 2, None)
    _mapping(root / "source" / scene, "temporal_mapping.json", source_frame_index=times, timestamp=times / 30)
    analysis = {
        "dynamic_ratio": 0.04,
        "crowd_density": "Deserted",
        "motion_tags": "left,forward",
        "scene_type": "Generated",
    }
    analysis |= {"aesthetic_score": 4.5, "camera_move_distance": 0.2, "camera_rotation_angle": 0.1, "fps": None}
    paths = {name: camera_path(name, source_c2w=c2w) for name in PATHS}
    writers.write_manifest(root, studio.controls(root, scene, paths, **analysis), num_frames=FRAMES, **studio.size)


def _vista4d(root: Path, studio: _Studio) -> None:
    scene, folder = "generated_1", root / "source/generated_1"
    shot = studio.sequence(folder, _walk(FRAMES, angle=4), np.arange(FRAMES), 3, 24)
    writers.write_pngs(folder / "masks/dynamic", shot.ball)
    writers.write_pngs(folder / "masks/background", ~shot.ball)
    writers.write_npz(folder / "extras/sky_masks.npz", masks=np.isinf(shot.depth))
    zoom = np.tile(studio.lens, (FRAMES, 1))
    zoom[:, :2] *= np.linspace(1, 1.5, FRAMES)[:, None]
    paths = {"arc-right": _walk(FRAMES, "orbit_right", 40), "dolly-zoom": camera_path("pull_out", FRAMES)}
    cases = studio.controls(root, scene, paths, zoom, fps=24)
    for name, c2w in paths.items():
        path = root / "camera_controls" / scene / name / "extras/original_fsff.npz"
        writers.write_npz(path, cam_c2w_fsff=c2w[::-1], intrinsics_fsff=zoom)
    masks = {"masks/dynamic": "dynamic", "masks/background": "background", "extras/sky_masks.npz": "sky"}
    writers.write_manifest(root, cases, masks, num_frames=FRAMES, **studio.size)


def _dycheck(root: Path, studio: _Studio) -> None:
    times, (y, x) = np.delete(np.arange(3, FRAMES + 5), [4, 5]), np.indices(studio.hw)
    views = [("source/generated_1", 0), ("target/generated_1", 1), ("source/generated_2", 0)]
    for path, camera in views:
        c2w = np.tile(_walk(2, "orbit_right")[1], (FRAMES, 1, 1)) if camera else _walk(FRAMES)
        shot, names = studio.shoot(c2w, times, int(path[-1])), [f"{camera}_{time:05d}" for time in times]
        alpha = np.broadcast_to(np.uint8(255) * (x + y > 8), shot.ball.shape)
        writers.write_cameras(root / path, c2w, studio.lens, studio.hw)
        writers.write_pngs(root / path / "rgb", np.concatenate([shot.rgb, alpha[..., None]], -1), names)
        _mapping(root / path, "frame_mapping.json", frame_name=names, time_id=times, camera_id=[camera] * FRAMES)
        if camera:
            writers.write_pngs(root / path / "covisible", shot.depth < 4, names)
    paired = _case("generated_1_cam1", "generated_1", target_path="target/generated_1", pair_id="generated_1_0_1")
    cases = [case | {"num_frames": FRAMES, "fps": 30} for case in (paired, _case("generated_2", "generated_2"))]
    writers.write_manifest(root, cases, {"covisible": "covisible"}, **studio.size)


def _camxtime(root: Path, studio: _Studio) -> None:
    scene, steps, last = "generated_1", np.arange(FRAMES), FRAMES - 1
    retimed = [
        last - steps,
        last - np.abs(last - 2 * steps),
        steps // 2,
        2 * steps,
        *(0 * steps + at for at in (3, 6, 9)),
    ]
    cases, views = [], {f"source/{scene}": (_walk(FRAMES), steps)}
    for pattern, times in zip(PATTERNS, retimed):
        target, case = f"target/{scene}/{pattern}", f"{scene}_{pattern}"
        views[target] = _walk(FRAMES, "orbit_right", 35), times
        cases.append(_case(case, scene, target_path=target, pair_id=case, target_caption=f"{CAPTION} Time: {pattern}."))
    for path, (c2w, times) in views.items():
        studio.sequence(root / path, c2w, times, 1, 30)
        _mapping(root / path, "temporal_mapping.json", source_cam_idx=steps, source_motion_frame=times)
    writers.write_manifest(root, cases, num_frames=FRAMES, fps=30, **studio.size)


def write_geo4d(root: Path, hw: tuple[int, int] = (120, 208)) -> None:
    """All five sets, with pictures of size `hw`."""
    for write in (_camxtime, _dycheck, _dynpose, _spatialvid, _vista4d):
        write(root / f"{write.__name__[1:]}_eval", _Studio(hw))
