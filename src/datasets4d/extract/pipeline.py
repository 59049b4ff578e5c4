"""One world to its three files.

The calling thread reads the world in order. A pool turns each sampled frame into compressed chunks, and one more
thread writes them in order, so the bytes do not depend on the number of threads. Only a few frames are in flight.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from datasets4d.extract.render.flow import Motion, compute_flow, find_motion
from datasets4d.extract.render.scene import Rasteriser, Scene
from datasets4d.extract.render.surface import Backdrop, View, see, see_backdrop
from datasets4d.extract.render.tracks import Tracks
from datasets4d.extract.render.zbuffer import ZBuffer
from datasets4d.extract.write.output import DEPTH, FLOW, TRACKS, is_finished, staged
from datasets4d.extract.write.writer import FrameFile, save_npz
from datasets4d.formats.lzf_encoder import Chunk, compress_chunk
from datasets4d.formats.world.world import Frame, World, open_world
from datasets4d.runtime.threads import cores

Progress = Callable[[int, int], None]
_MOST_THREADS = 16  # one reader cannot feed more, and each holds a frame


def extract_world(
    world: str | Path,
    out: str | Path,
    *,
    overwrite: bool = False,
    rasteriser: Rasteriser | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> bool:
    """Write `depth.h5`, `flow.h5` and `tracks.npz` of a world folder or packed world into the folder `out`.

    Returns False when they were already there. The rasteriser defaults to the CPU's. `progress` is called with the
    sampled frames done and their total. A faulty world raises `DataError`, and on any error `out` is left as it was.
    """
    if not overwrite and is_finished(Path(out)):
        return False
    with open_world(Path(world)) as opened, staged(Path(out), overwrite=overwrite) as folder:
        _write(opened, folder, rasteriser or ZBuffer(), threads or min(cores(), _MOST_THREADS), progress)
    return True


def _write(world: World, folder: Path, rasteriser: Rasteriser, threads: int, progress: Progress | None) -> None:
    _keep_freed_memory()
    # HDF5 calls back into Python to write. Ctrl-C strikes only the main thread, so it cannot strike in there.
    with ThreadPoolExecutor(1) as writer, ExitStack() as stack:
        files = _Files(world, folder)
        stack.callback(writer.submit, files.close)  # after an error, whose cause a failure here must not hide
        pool = ThreadPoolExecutor(threads)
        stack.callback(pool.shutdown, cancel_futures=True)

        frames = _Frames(world, rasteriser, pool)
        pending = deque([writer.submit(files.open)])
        for sample, chunks in enumerate(frames.submit()):
            pending.append(writer.submit(files.write, sample, chunks))
            while len(pending) > threads + 1:
                pending.popleft().result()
            if progress:
                progress(sample + 1 - len(pending), world.samples)
        world.verify()
        for written in pending:
            written.result()
        writer.submit(files.close).result()
    save_npz(folder / TRACKS, frames.tracks.arrays())
    if progress:
        progress(world.samples, world.samples)


def _keep_freed_memory() -> None:
    """Stop glibc from handing each frame's arrays back to the system, only to fault them in again for the next.

    Its thresholds for doing so follow the largest block freed so far, up to 32 MiB. This one is never touched.
    """
    np.empty(31 << 20, np.uint8)


class _Frames:
    """Hands each sampled frame to the pool."""

    tracks: Tracks

    def __init__(self, world: World, rasteriser: Rasteriser, pool: ThreadPoolExecutor) -> None:
        self._world, self._rasteriser, self._pool = world, rasteriser, pool

    def submit(self) -> Iterator[Future[dict[str, Chunk]]]:
        world, pool = self._world, self._pool
        frames = world.frames()
        opening = deque(islice(frames, 2))
        unbroken = opening[-1].unbroken
        frames = chain((opening.popleft() for _ in range(len(opening))), frames)
        sampled = (frame for frame in frames if frame.index % world.stride == 0)
        static_ids = None
        view: View | None
        for frame, later in pairwise(chain(sampled, [None])):
            assert frame is not None
            if static_ids != frame.static.keys():
                static_ids, backdrop = frame.static.keys(), pool.submit(self._see_backdrop, frame)
            if frame.index == 0:  # in the pool too, since numba loses a Ctrl-C that strikes while it compiles
                view, points = pool.submit(self._start, frame, backdrop, unbroken).result()
            else:
                view, points = None, self.tracks.locate(frame)
            motion = find_motion(world, frame, later) if later else None
            yield pool.submit(self._compute, frame, backdrop, view, points, motion)

    def _start(self, frame: Frame, backdrop: Future[Backdrop], unbroken: frozenset[int]) -> tuple[View, np.ndarray]:
        view = self._see(frame, backdrop)
        self.tracks = Tracks(self._world, view, unbroken)
        return view, self.tracks.locate(frame)

    def _see_backdrop(self, frame: Frame) -> Backdrop:
        return see_backdrop(Scene(frame.static, self._world.camera), self._world.camera, self._rasteriser)

    def _see(self, frame: Frame, backdrop: Future[Backdrop]) -> View:
        # The pool starts tasks in order, so a backdrop is under way before any frame waits for it.
        return see(Scene(frame.dynamic, self._world.camera), backdrop.result(), self._rasteriser)

    def _compute(
        self, frame: Frame, backdrop: Future[Backdrop], view: View | None, points: np.ndarray, motion: Motion | None
    ) -> dict[str, Chunk]:
        view = view or self._see(frame, backdrop)
        self.tracks.record(frame.index // self._world.stride, points, view.depth)
        arrays = {"depth": view.depth}
        if motion:
            arrays["flow"], arrays["valid"] = compute_flow(view, motion, self._world.camera)
        return {name: compress_chunk(array) for name, array in arrays.items()}


class _Files:
    """The two HDF5 files. Every method runs on the writing thread."""

    def __init__(self, world: World, folder: Path) -> None:
        self._world, self._folder, self._stack = world, folder, ExitStack()

    def open(self) -> None:
        world = self._world
        size, stride = (world.camera.height, world.camera.width), np.int64(world.stride)
        shape, steps = np.array([world.num_frames, *size], np.int64), world.samples - 1
        constants = {"shape": shape, "fps": np.float64(world.fps), "stride": stride}
        depth = FrameFile(self._folder / DEPTH, {"depth": ((world.samples, *size), np.float32)}, constants)
        self._stack.enter_context(closing(depth))
        arrays = {"flow": ((steps, *size, 2), np.float16), "valid": ((steps, *size), np.bool_)}
        flow = self._stack.enter_context(closing(FrameFile(self._folder / FLOW, arrays, {"stride": stride})))
        self._holding = {"depth": depth, "flow": flow, "valid": flow}

    def write(self, sample: int, chunks: Future[dict[str, Chunk]]) -> None:
        for name, chunk in chunks.result().items():
            self._holding[name].write(name, sample, chunk)

    def close(self) -> None:
        self._stack.close()
