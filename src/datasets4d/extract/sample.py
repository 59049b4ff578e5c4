"""A small generated world, with a video that shows it: a tumbling box and a wobbling liquid on a tiled floor."""

import json
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from datasets4d.extract.render.scene import Scene
from datasets4d.extract.render.surface import see_backdrop
from datasets4d.extract.render.zbuffer import ZBuffer
from datasets4d.formats.world.camera import Camera
from datasets4d.formats.world.mesh import Mesh

FPS = 24
Arrays = tuple[np.ndarray, np.ndarray]  # vertices (V, 3) and faces (T, 3)

_FLOOR, _PILLARS, _BOX, _LIQUID = 1, 2, 3, 4
_COLOURS = np.array([[0, 0, 0], [205, 203, 196], [150, 170, 150], [240, 140, 60], [70, 150, 235]], np.float64)
_SKY = np.array([[130, 175, 230], [226, 234, 242]], np.float64)
_SUN = np.array([-0.4, -0.5, 0.77])


def write_sample_world(folder: Path, *, frames: int, height: int, width: int, seed: int) -> None:
    """Write a generated world with its video, for trying the extractor without the benchmark's data.

    Args:
        folder: The case's `world/` folder.
        frames: The video's length.
        height: The video's height, which must be even for H.264.
        width: The video's width, which must be even too.
        seed: The same seed gives the same world.

    Example:
        >>> write_sample_world(Path("world"), frames=3, height=18, width=32, seed=0)
    """
    if frames < 1 or min(height, width) < 2 or height % 2 or width % 2:
        raise ValueError(f"a sample needs a frame and an even height and width, not {frames} of {width}x{height}")
    rng, times = np.random.default_rng(seed), np.arange(frames) / FPS
    phase = rng.uniform(0, 2 * np.pi)
    camera = write_camera(
        folder, height=height, width=width, focal=1.35 * min(height, width), eye=(0, -4.6, 2.0), pitch=0.27
    )

    corners, box_faces = _box()
    u, v, floor_faces = sheet(1, 1)
    spots = np.stack([np.linspace(-4.5, 4.5, 5), rng.uniform(3, 6, 5), np.zeros(5)], axis=1)
    pillars = [(corners + np.array([0, 0, 1])) * (0.3, 0.3, rng.uniform(0.5, 1.1)) + spot for spot in spots]
    box = np.stack([_tumble(corners, t + phase) for t in times])
    # The liquid's surface is cut differently on each frame, so only its particles say how it moves.
    cuts = (ball(20 + frame % 3, 30 - frame % 3) for frame in range(frames))
    objects = {
        _FLOOR: [(np.stack([60 * u - 30, 40 * v - 10, 0 * u], axis=1), floor_faces)] * frames,
        _PILLARS: [(np.concatenate(pillars), np.concatenate([box_faces + 8 * n for n in range(5)]))] * frames,
        _BOX: [(vertices, box_faces) for vertices in box],
        _LIQUID: [(_wobble(unit, t + phase), faces) for (unit, faces), t in zip(cuts, times)],
    }
    for id_, meshes in objects.items():
        write_object(folder, id_, meshes)
    drops = in_ball(rng, 2500)
    write_material(folder, "box", box, [_BOX])
    write_material(folder, "liquid", np.stack([_wobble(drops, t + phase) for t in times]), [_LIQUID])
    write_video(folder, _render(objects, camera), height=height, width=width, fps=FPS)


def write_camera(
    folder: Path, *, height: int, width: int, focal: float, eye: tuple[float, float, float], pitch: float
) -> Camera:
    """A camera at `eye` that looks along +y, `pitch` radians below the horizon."""
    sin, cos = np.sin(pitch), np.cos(pitch)
    extrinsic = np.array([[1, 0, 0, eye[0]], [0, -sin, cos, eye[1]], [0, -cos, -sin, eye[2]], [0, 0, 0, 1]])
    intrinsics = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "camera.json").write_text(
        json.dumps({"intrinsics": intrinsics.tolist(), "extrinsic": extrinsic.tolist()})
    )
    return Camera(intrinsics, extrinsic, height, width)


def write_object(folder: Path, id_: int, meshes: Iterable[Arrays], *, start: int = 0) -> None:
    members = {}
    for frame, (vertices, faces) in enumerate(meshes, start):
        members[f"vertices_{frame:04d}"] = np.asarray(vertices, np.float32)
        members[f"faces_{frame:04d}"] = np.asarray(faces, np.int32)
    (folder / "meshes").mkdir(parents=True, exist_ok=True)
    np.savez_compressed(folder / f"meshes/{id_}.npz", **members)  # type: ignore[arg-type]


def write_material(folder: Path, name: str, positions: np.ndarray, ids: list[int]) -> None:
    (folder / "dynamics").mkdir(parents=True, exist_ok=True)
    np.savez_compressed(
        folder / f"dynamics/{name}.npz", pos=np.asarray(positions, np.float32), ids=np.array(ids, np.uint16)
    )


def write_video(folder: Path, images: Iterable[np.ndarray], *, height: int, width: int, fps: int | Fraction) -> None:
    """`render.mp4` from RGB images (H, W, 3) uint8."""
    with av.open(str(folder / "render.mp4"), "w") as video:
        stream = video.add_stream("libx264", rate=fps, options={"crf": "18", "preset": "veryfast", "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = height, width
        for image in images:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        video.mux(stream.encode())


def sheet(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The u, v and faces of the unit square, cut into 2 * rows * columns triangles."""
    u, v = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 1, columns + 1), np.linspace(0, 1, rows + 1)))
    first = np.arange(len(u), dtype=np.int32).reshape(rows + 1, -1)[:-1, :-1].reshape(-1, 1)
    return u, v, (first + np.array([0, 1, columns + 2, 0, columns + 2, columns + 1], np.int32)).reshape(-1, 3)


def ball(rows: int, columns: int) -> Arrays:
    """The unit sphere."""
    u, v, faces = sheet(rows, columns)
    around, down = 2 * np.pi * u, np.pi * v
    return np.stack([np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)], axis=1), faces


def in_ball(rng: np.random.Generator, count: int) -> np.ndarray:
    """Points spread uniformly through the unit ball."""
    directions = rng.normal(size=(count, 3))
    return directions * (np.cbrt(rng.random((count, 1))) / np.linalg.norm(directions, axis=1, keepdims=True))


def _box() -> Arrays:
    sides = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    return 2.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 1, sides[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _tumble(points: np.ndarray, t: float) -> np.ndarray:
    x, y, z = 0.42 * points.T
    x, z = x * np.cos(1.3 * t) + z * np.sin(1.3 * t), z * np.cos(1.3 * t) - x * np.sin(1.3 * t)
    x, y = x * np.cos(0.9 * t) - y * np.sin(0.9 * t), y * np.cos(0.9 * t) + x * np.sin(0.9 * t)
    return np.stack(
        [x - 1.0 + 0.6 * np.sin(1.5 * t), y + 0.5 * np.cos(1.5 * t), z + 0.95 + 0.25 * np.sin(3 * t)], axis=1
    )


def _wobble(points: np.ndarray, t: float) -> np.ndarray:
    centre = np.array([1.0 + 0.35 * np.sin(2 * t), -0.2, 0.9 + 0.2 * np.cos(2.6 * t)])
    return 0.62 * points + 0.08 * np.sin(3 * np.roll(points, 1, axis=1) + 5 * t) + centre


def _render(objects: dict[int, list[Arrays]], camera: Camera) -> Iterator[np.ndarray]:
    sky = np.linspace(0, 4, camera.height).clip(0, 1).repeat(camera.width)[:, None] * (_SKY[1] - _SKY[0]) + _SKY[0]
    for arrays in zip(*objects.values()):
        meshes = {id_: Mesh(v.astype(np.float32), f.astype(np.uint32)) for id_, (v, f) in zip(objects, arrays)}
        scene = Scene(meshes, camera)
        seen = see_backdrop(scene, camera, ZBuffer())
        hits = seen.hits
        a, b, c = scene.vertices[scene.faces].transpose(1, 0, 2)
        normals = np.cross(b - a, c - a)
        light = 0.5 + 0.5 * np.abs(normals @ _SUN) / np.linalg.norm(normals, axis=1).clip(1e-12)
        tiles = np.floor(hits.points(np.arange(len(hits.pixel)))[:, :2]).sum(axis=1) % 2 * (hits.owner == _FLOOR)
        colour = _COLOURS[hits.owner] * (light[hits.face] * (1 - 0.25 * tiles))[:, None]
        haze = ((seen.depth.ravel()[hits.pixel, None] - 6) / 22).clip(0, 1)
        image = sky.copy()
        image[hits.pixel] = colour + haze * (sky[hits.pixel] - colour)
        yield image.reshape(camera.height, camera.width, 3).round().astype(np.uint8)
