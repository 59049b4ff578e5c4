"""Small worlds for tests, and oracles that share no code with the extractor."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.sample import write_material, write_object, write_video

SCRIPT = Path(__file__).parents[2] / "scripts/extract_synthetic.py"
FILES = ("depth.h5", "flow.h5", "tracks.npz")
HEIGHT, WIDTH, FOCAL = 24, 36, 30.0
K = np.array([[FOCAL, 0, WIDTH / 2], [0, FOCAL, HEIGHT / 2], [0, 0, 1]])
QUAD = np.array([[0, 1, 2], [0, 2, 3]])


def quad(z, half=1.0, shift=(0, 0, 0)):
    """A square that faces the camera, which is at the origin and looks along +z."""
    return np.array([[-half, -half, z], [half, -half, z], [half, half, z], [-half, half, z]]) + shift, QUAD


def remeshed(mesh, frame):
    """The same surface, with another vertex count on odd frames."""
    vertices, faces = mesh
    return np.concatenate([vertices, vertices[: frame % 2]]), faces


def make_world(folder, frames, objects, materials=None, *, intrinsics=K, extrinsic=None):
    """`objects` maps ids to a mesh per frame, and `materials` names to (positions, ids)."""
    folder.mkdir(parents=True)
    extrinsic = np.eye(4) if extrinsic is None else extrinsic
    (folder / "camera.json").write_text(
        json.dumps({"intrinsics": intrinsics.tolist(), "extrinsic": extrinsic.tolist()})
    )
    write_video(folder, [np.zeros((HEIGHT, WIDTH, 3), np.uint8)] * frames, height=HEIGHT, width=WIDTH, fps=25)
    for id_, meshes in objects.items():
        write_object(folder, id_, meshes)
    for name, (positions, ids) in (materials or {}).items():
        write_material(folder, name, positions, ids)
    return folder


def drops(frames, velocity, z=2.0, half=0.5):
    """Particles just behind `quad(z, half)` that move together."""
    x, y = np.meshgrid(*[np.linspace(-half, half, 12)] * 2)
    start = np.stack([x.ravel(), y.ravel(), np.full(x.size, z + 0.05)], axis=1)
    return start + np.arange(frames)[:, None, None] * np.array(velocity)


def liquid_world(folder, frames=3):
    """A wall at z = 5, and a remeshed square at z = 2 that its particles carry 1.5 px to the right per frame."""
    square = [remeshed(quad(2, 0.5, (0.1 * frame, 0, 0)), frame) for frame in range(frames)]
    return make_world(
        folder, frames, {1: [quad(5, 9)] * frames, 2: square}, {"liquid": (drops(frames, (0.1, 0, 0)), [2])}
    )


def extract(world, **options):
    """Every array that the extractor writes for a world, by key."""
    out = world.parent / f"{world.name}.out"
    extract_world(world, out, overwrite=True, **options)
    with np.load(out / "tracks.npz") as archive:
        arrays = dict(archive)
    for name in ("flow.h5", "depth.h5"):
        with h5py.File(out / name) as file:
            arrays |= {key: dataset[()] for key, dataset in file.items()}
    return arrays


def contents(folder):
    """Every file under a folder with its bytes, and every folder with None."""
    return {str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def edit(path, **changes):
    """Replace members of an archive. None removes one."""
    with np.load(path) as archive:
        members = dict(archive) | changes
    np.savez_compressed(path, **{name: array for name, array in members.items() if array is not None})


def pack(world, path, chunks=True):
    """The packed form of a world folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    zstd = {"shuffle": True, **hdf5plugin.Zstd()}
    with h5py.File(path, "w") as packed:
        for file in sorted(filter(Path.is_file, world.rglob("*"))):
            name = str(file.relative_to(world))
            if file.parent.name == "dynamics":
                for key, array in np.load(file).items():
                    packed.create_dataset(f"{name[:-4]}/{key}", data=array, **zstd)
            elif file.parent.name != "meshes":
                packed.create_dataset(name, data=np.frombuffer(file.read_bytes(), np.uint8), **zstd)
            for key in ("vertices", "faces") if file.parent.name == "meshes" else ():
                series = {int(k.split("_")[1]): array for k, array in np.load(file).items() if k.startswith(key)}
                group, arrays = packed.create_group(f"{name[:-4]}/{key}"), list(series.values())
                group["frames"] = list(series)
                if len({array.shape for array in arrays}) == 1:
                    group.create_dataset("stack", data=np.stack(arrays), chunks=chunks, **zstd)
                else:
                    group["lengths"] = [len(array) for array in arrays]
                    flat = np.concatenate(arrays)
                    group.create_dataset("flat", data=flat, chunks=True if chunks is True else (7, 2), **zstd)
    return path


def compare(shared, out, *arguments):
    """Hold a folder of cases against the benchmark's results, and give the tool's verdict."""
    command = [sys.executable, shared / "tools/compare_ground_truth.py", shared / "conformance/expected", out]
    result = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()[-1]


def rays(intrinsics=K):
    """Each pixel centre's direction (H, W, 3), scaled to z = 1."""
    x, y = np.meshgrid(np.arange(WIDTH) + 0.5, np.arange(HEIGHT) + 0.5)
    return np.stack([x, y, np.ones_like(x)], axis=-1) @ np.linalg.inv(intrinsics).T


def ray_cast(vertices, faces, margin=0.0):
    """Depth (T, H, W) of each triangle by Moller and Trumbore's test, with `margin` added to its barycentric extent."""
    a, b, c = np.asarray(vertices, np.float64)[faces].transpose(1, 0, 2)[:, :, None, None]
    direction = rays()
    p, q = np.cross(direction, c - a), np.cross(-a, b - a)
    with np.errstate(all="ignore"):
        scale = 1 / ((b - a) * p).sum(-1)
        u, v, z = (-a * p).sum(-1) * scale, (direction * q).sum(-1) * scale, ((c - a) * q).sum(-1) * scale
        return np.where((u >= -margin) & (v >= -margin) & (u + v <= 1 + margin) & (z >= 1e-3), z, np.inf)
