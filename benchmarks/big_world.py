"""A seeded world for timing: rolling ground, ten props, a waving flag and a liquid that is remeshed on every frame.

At scale 1 it has 120 frames of 1280x720, about 200,000 triangles and 50,000 liquid particles.
"""

import argparse
from itertools import repeat
from pathlib import Path

import numpy as np

from datasets4d.extract.sample import ball, in_ball, sheet, write_camera, write_material, write_object, write_video

FPS = 30


def write_big_world(
    folder: Path, *, frames: int = 120, triangles: float = 1, particles: float = 1, pixels: float = 1, seed: int = 0
) -> None:
    """Write the world into `folder`. `triangles`, `particles` and `pixels` multiply those counts."""
    rng, times = np.random.default_rng(seed), np.arange(frames) / FPS
    height, width = (2 * round(side * pixels**0.5) for side in (360, 640))
    write_camera(folder, height=height, width=width, focal=1000 * pixels**0.5, eye=(0, -6, 2.4), pitch=0.25)
    write_video(folder, repeat(np.zeros((height, width, 3), np.uint8), frames), height=height, width=width, fps=FPS)

    def cuts(*counts: int) -> list[int]:
        return [max(2, round(count * triangles**0.5)) for count in counts]

    u, v, faces = sheet(*cuts(125, 160))
    ground = np.stack([80 * u - 40, 60 * v - 20, 0.05 * np.sin(70 * u) * np.cos(50 * v)], axis=1).astype(np.float32)
    write_object(folder, 1, repeat((ground, faces), frames))
    unit, faces = ball(*cuts(20, 25))
    for id_, centre in enumerate(rng.uniform([-6, 2, 0.4], [6, 9, 0.6], (10, 3)), start=2):
        write_object(folder, id_, repeat((0.5 * unit + centre, faces), frames))

    u, v, faces = sheet(*cuts(200, 250))
    write_object(folder, 20, ((_flag(u, v, t), faces) for t in times))
    write_material(folder, "flag", np.stack([_flag(u[::10], v[::10], t) for t in times]), [20])

    spheres = (ball(*cuts(100 + frame % 120, 25_000 // (100 + frame % 120))) for frame in range(frames))
    write_object(folder, 21, ((_slosh(unit, t), faces) for (unit, faces), t in zip(spheres, times)))
    drops = in_ball(rng, round(50_000 * particles))
    write_material(folder, "liquid", np.stack([_slosh(drops, t) for t in times]), [21])


def _flag(u: np.ndarray, v: np.ndarray, t: float) -> np.ndarray:
    wave = 0.25 * u * np.sin(9 * u + 3 * v - 5 * t)
    return np.stack([2.8 * u - 2.8 + 0.1 * wave, wave, 0.3 + 2 * v + 0.2 * wave], axis=1).astype(np.float32)


def _slosh(points: np.ndarray, t: float) -> np.ndarray:
    centre = np.array([1.6 + 0.3 * np.sin(2 * t), -0.8, 1.0 + 0.1 * np.cos(3 * t)])
    return (0.77 * points + 0.06 * np.sin(3 * points[:, [1, 2, 0]] + 4 * t) + centre).astype(np.float32)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for example data/synthetic/big/world")
    parser.add_argument("--frames", type=int, default=120)
    for count in ("triangles", "particles", "pixels"):
        parser.add_argument(f"--{count}", type=float, default=1, help=f"multiplies the number of {count}")
    parser.add_argument("--seed", type=int, default=0)
    write_big_world(**vars(parser.parse_args()))
