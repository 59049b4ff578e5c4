"""A triangle mesh."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Mesh:
    """One object on one frame."""

    vertices: np.ndarray  # (V, 3) float32, metres
    faces: np.ndarray  # (T, 3) uint32, each below V

    def has_topology_of(self, other: Mesh) -> bool:
        return len(self.vertices) == len(other.vertices) and same_array(self.faces, other.faces)


def same_array(a: np.ndarray, b: np.ndarray) -> bool:
    return a is b or np.array_equal(a, b)
