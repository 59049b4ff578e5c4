"""geo4d_evals as a `datasets` loading script. `data_dir` names a folder or repo to read in its place."""

from datasets4d.hf import builder
from datasets4d.sets import schema


class Geo4dEvals(builder.CaseBuilder):
    """Videos and cameras for evaluating camera-controlled video models."""

    BUILDER_CONFIGS = builder.builder_configs("camxtime", "dycheck", "dynpose", "spatialvid", "vista4d")
    UPSTREAM = schema.GEO4D_REPO
