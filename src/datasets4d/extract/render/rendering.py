"""One pass over a world.

The calling thread reads the world in order. A pool sees each sampled frame, and then makes its arrays. The pool starts
tasks in order and a task waits only for earlier ones, so it cannot deadlock. Only a few frames are in flight.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from datasets4d.extract.memory import keep_freed_blocks
from datasets4d.extract.outputs import MAPS, ON_FRAMES
from datasets4d.extract.render.cpu import CpuRenderer
from datasets4d.extract.render.motion import Motion, find_motion
from datasets4d.extract.render.renderer import Renderer, Sight
from datasets4d.extract.render.scene import Rasteriser, Scene
from datasets4d.extract.render.surface import Backdrop, see_backdrop
from datasets4d.extract.render.tracks import Tracks
from datasets4d.extract.render.zbuffer import ZBuffer
from datasets4d.formats.world.world import Frame, World
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.threads import cores

MOST_THREADS = 16  # one reader cannot feed more, and each holds a frame


@dataclass(frozen=True)
class _Sample:
    """A sampled frame that the pool has been given."""

    frame: Frame
    following: Frame  # the world's next frame, sampled or not; the last frame follows itself
    sight: Future[Sight]


class Rendering:
    """A world's ground truth, which can be iterated over once. Close it to stop early.

    Entry t is a dict of `columns`. Those of the step between t and t + 1, `backward_flow` among them, are absent from
    the last entry. `tracks` is filled up to the entry that was given last. With `exact_flow`, `flow` is float32.
    """

    def __init__(
        self,
        world: World,
        columns: Collection[str],
        *,
        tracks: bool = True,
        queries: np.ndarray | None = None,
        rasteriser: Rasteriser | None = None,
        threads: int | None = None,
        exact_flow: bool = False,
    ) -> None:
        for column in columns:
            if column not in MAPS:
                raise unknown("per-pixel column", column, MAPS)
        self.world, self._columns, self._exact_flow = world, frozenset(columns), exact_flow
        self.tracks = Tracks(world, queries if tracks else np.empty((0, 3)))
        self._rasteriser = rasteriser or ZBuffer()
        self._renderer = rasteriser if isinstance(rasteriser, Renderer) else CpuRenderer(self._rasteriser)
        self._threads = threads or min(cores(), MOST_THREADS)
        self._pool = ThreadPoolExecutor(self._threads)

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        return self.encoded(np.asarray)

    def encoded[T](self, encode: Callable[[np.ndarray], T]) -> Iterator[dict[str, T]]:
        """The entries, with `encode` applied to each array on the pool's threads."""
        keep_freed_blocks()
        pending: deque[Future[dict[str, T]]] = deque()
        for sample, later in pairwise(chain(self._samples(), [None])):
            assert sample is not None
            points = self._locate(sample)
            motion = find_motion(self.world, sample.frame, later.frame) if later and self._columns - ON_FRAMES else None
            pending.append(self._pool.submit(self._entry, sample, later, motion, points, encode))
            if len(pending) > self._threads:
                yield pending.popleft().result()
        self.world.verify()
        while pending:
            yield pending.popleft().result()
        self.close()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _samples(self) -> Iterator[_Sample]:
        static_ids = None
        for frame, following in pairwise(chain(self.world.frames(), [None])):
            assert frame is not None
            if frame.index % self.world.stride:
                continue
            if static_ids != frame.static.keys():
                static_ids, backdrop = frame.static.keys(), self._pool.submit(self._see_backdrop, frame)
            yield _Sample(frame, following or frame, self._pool.submit(self._see, frame, backdrop))

    def _see_backdrop(self, frame: Frame) -> Backdrop:
        return see_backdrop(Scene(frame.static, self.world.camera), self.world.camera, self._rasteriser)

    def _see(self, frame: Frame, backdrop: Future[Backdrop]) -> Sight:
        return self._renderer.see(frame.dynamic, backdrop.result(), self.world.camera)

    def _locate(self, sample: _Sample) -> np.ndarray:
        """The world positions of the tracks, those that start here included."""
        if self.tracks.any_start_on(sample.frame.index // self.world.stride):
            # In the pool, since numba loses a Ctrl-C that strikes while it compiles.
            return self._pool.submit(self._start_tracks, sample).result()
        return self.tracks.locate(sample.frame)

    def _start_tracks(self, sample: _Sample) -> np.ndarray:
        self.tracks.start(sample.frame, sample.following, sample.sight.result().view())
        return self.tracks.locate(sample.frame)

    def _entry[T](
        self,
        sample: _Sample,
        later: _Sample | None,
        motion: Motion | None,
        points: np.ndarray,
        encode: Callable[[np.ndarray], T],
    ) -> dict[str, T]:
        arrays = self._frame_arrays(sample, points)
        if later and motion:
            arrays = chain(arrays, self._step_arrays(sample, later, motion))
        return {name: encode(array) for name, array in arrays if name in self._columns}

    def _frame_arrays(self, sample: _Sample, points: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        sight = sample.sight.result()
        depth = sight.depth()
        self.tracks.record(sample.frame.index // self.world.stride, points, depth)
        yield "depth", depth
        if self._wants("object_ids", "dynamic_mask"):
            yield from zip(("object_ids", "dynamic_mask"), sight.objects())

    def _step_arrays(self, sample: _Sample, later: _Sample, motion: Motion) -> Iterator[tuple[str, np.ndarray]]:
        in_3d = self._wants("scene_flow", "flow_occluded")
        if in_3d or self._wants("flow", "flow_valid"):
            step = sample.sight.result().follow(motion, in_3d=in_3d or self._exact_flow)
            yield from zip(("flow", "flow_valid"), step.exact_flow() if self._exact_flow else step.flow())
            if self._wants("scene_flow"):
                yield "scene_flow", step.scene_flow()
            if self._wants("flow_occluded"):
                yield "flow_occluded", step.occluded(later.sight.result())
        if self._wants("backward_flow", "backward_flow_valid"):
            step = later.sight.result().follow(motion.back_to(sample.frame), in_3d=False)
            yield from zip(("backward_flow", "backward_flow_valid"), step.flow())

    def _wants(self, *columns: str) -> bool:
        return not self._columns.isdisjoint(columns)
