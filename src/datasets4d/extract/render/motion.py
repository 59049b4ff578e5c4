"""How the dynamic objects move between two sampled frames."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from datasets4d.formats.world.mesh import Mesh
from datasets4d.formats.world.world import Frame, World


@dataclass(frozen=True)
class Motion:
    """Where dynamic objects go, by id. One that is in neither mapping is gone, and its flow is invalid."""

    meshes: Mapping[int, Mesh]  # the other frame's mesh of those that keep their topology
    particles: Mapping[int, tuple[np.ndarray, np.ndarray]]  # (N, 3) on both frames, for those that do not

    def back_to(self, start: Frame) -> Motion:
        """The opposite motion. `start` is the frame that this one leaves."""
        meshes = {id_: start.dynamic[id_] for id_ in self.meshes}
        return Motion(meshes, {id_: (later, now) for id_, (now, later) in self.particles.items()})


def find_motion(world: World, now: Frame, later: Frame) -> Motion:
    lasting = [id_ for id_ in now.dynamic if id_ in later.dynamic]
    meshes = {id_: later.dynamic[id_] for id_ in lasting if later.dynamic[id_].has_topology_of(now.dynamic[id_])}
    # Materials only read forwards and objects share them, so every earlier position is taken before any later one.
    before = {id_: world.particles(id_, now.index) for id_ in lasting if id_ not in meshes}
    return Motion(meshes, {id_: (before[id_], world.particles(id_, later.index)) for id_ in before})
