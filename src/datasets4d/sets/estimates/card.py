"""What a dataset card says of the estimates."""

from datasets4d.sets.card import CardText, Credit, Passage
from datasets4d.sets.estimates.facts import MOST_FRAMES, TRANSPARENT, VIDEO_REPOS

_READ_HDF5 = """\
import fsspec, h5py

{0} = row["{0}"]
with fsspec.open({0}["source"] + "/" + {0}["path"]) as file, h5py.File(file) as h5:
    print(h5[{0}["key"]][0].shape)"""

_READ_NPZ = """\
import fsspec, numpy as np

{0} = row["{0}"]
with fsspec.open({0}["source"] + "/" + {0}["path"]) as file:
    print(np.load(file)[{0}["key"]].shape)"""

_NON_COMMERCIAL = "CC BY-NC 4.0", "cc-by-nc-4.0"

# fmt: off
CARD = CardText(
    title="4DCodeBench estimates",
    configs={
        "real": "Real videos, with the model estimates that 4DCodeBench scores reconstructions against",
        "synthetic": "4DCodeBench's rendered videos, with their features and any ground truth that was extracted",
    },
    notes=(
        Passage(f"Equal indices are the same instant in every column. A video of more than {MOST_FRAMES} frames is "
                "thinned by `stride`."),
        Passage("Q is the number of tracks, at most 2048.", columns="tracks"),
        Passage("In `synthetic`, flow, depth and tracks are ground truth, computed from each case's world.",
                configs="synthetic", columns="flow depth tracks"),
        Passage("Six of the benchmark's real cases show their main object behind a transparent surface, and it scores "
                "neither flow, tracks nor depth on them. The models can fail badly there. They have `transparent` "
                f"set: {', '.join(f'`{case}`' for case in TRANSPARENT)}.", configs="real"),
    ),
    limits=(
        Passage("The estimates of `real` are model outputs, not measurements.", configs="real"),
        Passage("Disparity and points have no metric scale.", columns="disparity points"),
        Passage("23 of the benchmark's real videos may not be redistributed. The authors' `prepare_videos.py` "
                "rebuilds them, up to encoder noise. A published package's previews do not show them.", configs="real"),
    ),
    credits=(
        Credit("The videos of `real`", "4DCodeBench", f"The terms in `{VIDEO_REPOS['real']}`", configs="real"),
        Credit("The videos and worlds of `synthetic`", "4DCodeBench", f"The terms in `{VIDEO_REPOS['synthetic']}`",
               configs="synthetic"),
        Credit("`disparity`", "Video Depth Anything, Large", *_NON_COMMERCIAL, columns="disparity"),
        Credit("`flow` of `real`", "RAFT, as torchvision trains it", "BSD-3-Clause", "bsd-3-clause",
               configs="real", columns="flow"),
        Credit("`tracks` of `real`", "CoTracker3, offline", *_NON_COMMERCIAL, configs="real", columns="tracks"),
        Credit("`points`", "MoGe-3, ViT-L", "MIT", "mit", columns="points"),
        Credit("`dinov3`", "DINOv3 ViT-L/16", "DINOv3 License", columns="dinov3"),
        Credit("`geophys`", "DINOv3 ViT-L/16", "DINOv3 License", columns="geophys"),
        Credit("`tips`", "TIPSv2 L/14", "Apache-2.0", "apache-2.0", columns="tips"),
    ),
    tasks=(Passage("image-to-3d"), Passage("depth-estimation", columns="depth disparity")),
    tags=(Passage("optical-flow", columns="flow"), Passage("point-tracking", columns="tracks")),
    readers=(
        Passage(_READ_HDF5.format("flow"), columns="flow"),
        Passage(_READ_NPZ.format("dinov3"), columns="dinov3"),
    ),
    script="4dcodebench_estimates.py",
)
# fmt: on
