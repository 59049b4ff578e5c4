"""geo4d_evals as a `datasets` loading script. `data_dir` names a folder or repo to read in its place."""

from datasets4d.hf import builder
from datasets4d.sets import geo4d


class Geo4dEvals(builder.CaseBuilder):
    """Videos and cameras for evaluating camera-controlled video models."""

    BUILDER_CONFIGS = builder.builder_configs(*geo4d.GEO4D.configs)
