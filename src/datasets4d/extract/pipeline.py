"""One world to its ground truth, in files or in memory."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from datasets4d.extract.outputs import CAMERA, MAPS, TRACKS, TRACKS_3D, files_for
from datasets4d.extract.render.rendering import Rendering
from datasets4d.extract.render.scene import Rasteriser
from datasets4d.extract.render.tracks import Tracks
from datasets4d.extract.write.files import MapFiles, read_queries, write_camera, write_tracks, write_tracks_3d
from datasets4d.extract.write.output import files_to_write, staged
from datasets4d.formats.lzf_encoder import compress_chunk
from datasets4d.formats.world.world import open_world

Progress = Callable[[int, int], None]


def extract_world(
    world: str | Path,
    out: str | Path,
    *,
    extras: str | Iterable[str] = (),
    overwrite: bool = False,
    rasteriser: Rasteriser | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> bool:
    """Write the ground truth of one world into a folder.

    Args:
        world: A case's `world/` folder, or a packed `.h5` world.
        out: The case's folder, such as `gt/B_01`.
        extras: The names that `--with` takes. A finished case gains the files that it lacks.
        overwrite: Write files again that are already there.
        rasteriser: What `open_rasteriser` gave. The default is the CPU's.
        threads: The number of threads to use. The default follows the number of cores.
        progress: A function that is called with the number of sampled frames done, and their total.

    Returns:
        Whether any file was written. A faulty world raises `DataError`, and on any error `out` is left as it was.

    Example:
        >>> extract_world("world", "gt/sample"), extract_world("world", "gt/sample")
        (True, False)
    """
    out = Path(out)
    files = files_to_write(out, files_for(extras), overwrite=overwrite)
    if not files:
        return False
    maps = [name for name, (file, *_) in MAPS.items() if file in files]
    tracked = TRACKS in files or TRACKS_3D in files
    # Another device may have placed other queries, and 3D tracks must belong to the tracks that are there.
    queries = read_queries(out / TRACKS) if tracked and TRACKS not in files else None
    with open_world(Path(world)) as opened, staged(out, overwrite=overwrite) as folder:
        if maps or tracked:
            rendering = Rendering(opened, maps, tracks=tracked, queries=queries, rasteriser=rasteriser, threads=threads)
            _write_maps(rendering, MapFiles(opened, folder, maps), progress)
            if TRACKS in files:
                write_tracks(folder, opened, rendering.tracks)
            if TRACKS_3D in files:
                write_tracks_3d(folder, opened, rendering.tracks)
        if CAMERA in files:
            write_camera(folder, opened)
        if progress:
            progress(opened.samples, opened.samples)
    return True


@contextmanager
def render_world(
    world: str | Path,
    columns: Collection[str] = ("depth", "flow", "flow_valid"),
    *,
    queries: np.ndarray | None = None,
    rasteriser: Rasteriser | None = None,
    threads: int | None = None,
) -> Iterator[Rendering]:
    """Compute a world's ground truth in memory, one sampled frame at a time and in one pass.

    Args:
        world: A case's `world/` folder, or a packed `.h5` world.
        columns: The per-pixel arrays to compute, by the names of their `synthetic` columns.
        queries: (Q, 3) as (t, x, y), where t counts sampled frames. The default is the benchmark's, on frame 0.
        rasteriser: What `open_rasteriser` gave. The default is the CPU's.
        threads: The number of threads to use. The default follows the number of cores.

    Returns:
        A context manager. Iterating over its value gives a dict of `columns` for each sampled frame, and the last one
        has no flow. After that, the value's `tracks` are complete, as `track_points` gives them.

    Example:
        >>> with render_world("world", ["depth"]) as rendering:
        ...     [entry["depth"].shape for entry in rendering]
        [(18, 32), (18, 32), (18, 32)]
    """
    with (
        open_world(Path(world)) as opened,
        closing(Rendering(opened, columns, queries=queries, rasteriser=rasteriser, threads=threads)) as rendering,
    ):
        yield rendering


def track_points(
    world: str | Path, queries: np.ndarray, *, rasteriser: Rasteriser | None = None, threads: int | None = None
) -> Tracks:
    """Follow points of a world through its video.

    Args:
        world: A case's `world/` folder, or a packed `.h5` world.
        queries: (Q, 3) as (t, x, y): each point's pixel on sampled frame t.
        rasteriser: What `open_rasteriser` gave. The default is the CPU's.
        threads: The number of threads to use. The default follows the number of cores.

    Returns:
        An object with `xy` (Q, T, 2) in pixels, `xyz` (Q, T, 3) in metres in the camera's axes, and `visible` (Q, T).
        A track is NaN and not visible before its frame t, and once its point is lost.

    Example:
        >>> track_points("world", [[0, 16, 12]]).xy.shape
        (1, 3, 2)
    """
    with render_world(world, (), queries=queries, rasteriser=rasteriser, threads=threads) as rendering:
        for _ in rendering:
            pass
    return rendering.tracks


def _write_maps(rendering: Rendering, files: MapFiles, progress: Progress | None) -> None:
    """The pool compresses the frames and one thread writes them in order, so the bytes never depend on timing."""
    # HDF5 calls back into Python to write. Ctrl-C strikes only the main thread, so it cannot strike in there.
    with ThreadPoolExecutor(1) as writer, ExitStack() as stack:
        stack.callback(writer.submit, files.close)  # after an error, whose cause a failure here must not hide
        stack.callback(rendering.close)
        written = writer.submit(files.open)
        for sample, chunks in enumerate(rendering.encoded(compress_chunk)):
            written.result()
            written = writer.submit(files.write, sample, chunks)
            if progress:
                progress(sample, rendering.world.samples)
        written.result()
        writer.submit(files.close).result()
