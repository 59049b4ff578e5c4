"""An object's meshes, frame by frame."""

from collections.abc import Iterator
from itertools import chain, repeat

import numpy as np

from datasets4d.formats.world.files import Archive
from datasets4d.formats.world.mesh import Mesh, same_array
from datasets4d.runtime.errors import DataError


def read_object(archive: Archive, num_frames: int, *, static: bool, strict: bool = False) -> Iterator[Mesh | None]:
    """The mesh on frame 0, 1, ..., None where it is absent. Faces that do not change stay one instance."""
    vertices, faces = archive.series("vertices", "faces")
    start = _first_frame(archive.label, vertices.frames, faces.frames, num_frames)
    all_faces = _only_int32(archive.label, faces.arrays, start) if strict else faces.arrays
    meshes = _meshes(archive.label, zip(vertices.arrays, all_faces), start, static)
    return chain(repeat(None, start), meshes, repeat(None))


def require_dtype(file: str, name: str, dtype: np.dtype, expected: str) -> None:
    """Refuse an array that could be converted, as the benchmark's scorer does."""
    if dtype != expected:
        raise DataError(f"{file}: `{name}` is {dtype}, expected {expected}")


def _only_int32(file: str, all_faces: Iterator[np.ndarray], start: int) -> Iterator[np.ndarray]:
    for frame, faces in enumerate(all_faces, start):
        require_dtype(file, f"faces_{frame:04d}", faces.dtype, "int32")
        yield faces


def _first_frame(file: str, vertices: np.ndarray, faces: np.ndarray, num_frames: int) -> int:
    """Where the one unbroken run of frames starts."""
    for name, own, other in (("vertices", vertices, faces), ("faces", faces, vertices)):
        if lacking := set(other.tolist()) - set(own.tolist()):
            raise DataError(f"{file}: `{name}_{min(lacking):04d}` is missing")
        if not len(own):
            continue
        if len(jumps := np.flatnonzero(np.diff(own) != 1)):
            raise DataError(
                f"{file}: the run of frames is broken: `{name}` goes from {own[jumps[0]]} to {own[jumps[0] + 1]}"
            )
        if own[0] < 0 or own[-1] >= num_frames:
            raise DataError(f"{file}: has frames {own[0]} to {own[-1]}, but render.mp4 has 0 to {num_frames - 1}")
    if not len(vertices):
        raise DataError(f"{file}: has no frames: `vertices_TTTT` and `faces_TTTT` are missing")
    return int(vertices[0])


def _meshes(
    file: str, stored: Iterator[tuple[np.ndarray, np.ndarray]], start: int, static: bool
) -> Iterator[Mesh | None]:
    mesh, last_vertices, last_faces = None, np.empty(0), np.empty(0)
    for frame, (vertices, faces) in enumerate(stored, start):
        same_faces = mesh is not None and same_array(faces, last_faces)
        if mesh is None or not (static and same_faces and same_array(vertices, last_vertices)):
            points = _vertices(file, frame, vertices)
            if mesh is not None and same_faces and len(points) == len(mesh.vertices):
                triangles = mesh.faces
            else:
                triangles = _faces(file, frame, faces, len(points))
            if static and mesh is not None:
                raise DataError(f"{file}: a static object changes on frame {frame}; no material in dynamics/ names it")
            mesh = Mesh(points, triangles)
        last_vertices, last_faces = vertices, faces
        yield mesh if len(mesh.faces) else None


def _vertices(file: str, frame: int, array: np.ndarray) -> np.ndarray:
    name = f"vertices_{frame:04d}"
    vertices = as_float32(_triples(file, name, array, "fiu", "numbers"))
    if not np.isfinite(vertices).all():
        vertex = np.isfinite(vertices).all(axis=1).argmin()
        raise DataError(f"{file}: `{name}` has a non-finite vertex: number {vertex} is {vertices[vertex].tolist()}")
    return vertices


def _faces(file: str, frame: int, array: np.ndarray, num_vertices: int) -> np.ndarray:
    name = f"faces_{frame:04d}"
    faces = _triples(file, name, array, "iu", "integers")
    for index in (faces.min(), faces.max()) if len(faces) else ():
        if not 0 <= index < num_vertices:
            raise DataError(f"{file}: `{name}` has the index {index}, out of range for {num_vertices} vertices")
    return faces.astype(np.uint32, order="C")


def _triples(file: str, name: str, array: np.ndarray, kinds: str, what: str) -> np.ndarray:
    if array.shape in ((0,), (0, 3)):  # an empty list is saved as float64 of shape (0,)
        return np.empty((0, 3), np.int32)
    if array.ndim != 2 or array.shape[1] != 3:
        raise DataError(f"{file}: `{name}` has shape {array.shape}, expected (N, 3)")
    if array.dtype.kind not in kinds:
        raise DataError(f"{file}: `{name}` is {array.dtype}, expected {what}")
    return array


def as_float32(array: np.ndarray) -> np.ndarray:
    """The one layout that the kernels are compiled for. A value past float32's range becomes infinite."""
    with np.errstate(over="ignore"):
        return array.astype(np.float32, order="C")
