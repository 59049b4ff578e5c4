"""A geo4d set of one case and four frames, whose every part a test can write in its own way."""

import numpy as np
from scipy.spatial.transform import Rotation

from datasets4d.cli.demo import writers
from tests.samples import first

T, H, W = 4, 16, 32
VIDEO = np.tile(np.uint8([10, 70, 130, 190])[:, None, None, None], (1, H, W, 3))
C2W = np.tile(np.eye(4), (T, 1, 1))
C2W[:, :3, :3] = Rotation.from_rotvec(np.outer(np.arange(1, T + 1), [0.1, 0.2, -0.15])).as_matrix()
C2W[:, :3, 3] = np.outer(np.arange(1, T + 1), [1, -2, 0.5])
K = np.tile([[30.0, 0, 15], [0, 31, 9], [0, 0, 1]], (T, 1, 1))
LENS = {"fx": 30, "fy": 31, "cx": 15, "cy": 9}


def stripe(column):
    """A mask that moves with the frame, and that no other `column` gives."""
    t, _, x = np.indices((T, H, W))
    return (x >= column + 2 * t) & (x < column + 2 * t + 8)


class TinySet:
    def __init__(self, root, config="vista4d"):
        self.root, self.config, self.folder = root, config, root / f"{config}_eval"
        self.source = self.sequence("walk")
        self.entry = {"case_id": "a", "source_path": "walk"}
        self.manifest = {"protocol": {"num_frames": T, "height": H, "width": W}, "cases": [self.entry]}

    def sequence(self, path):
        writers.write_pngs(self.folder / path / "rgb", VIDEO)
        writers.write_cameras(self.folder / path, C2W, list(LENS.values()), (H, W))
        return self.folder / path

    def with_target(self):
        self.entry["target_path"] = "other"
        return self.sequence("other")

    def save(self):
        writers.write_json(self.folder / "manifest.json", self.manifest)
        return self.root

    def row(self, **options):
        return first(self.save(), self.config, **options)

    def row_with_cameras(self, document, **options):
        writers.write_json(self.source / "transforms.json", document)
        return self.row(**options)
