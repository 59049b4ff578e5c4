"""4DCodeBench's estimates as a `datasets` loading script. `data_dir` names a folder or repo to read in their place."""

from datasets4d.hf import builder
from datasets4d.sets import estimates


class FourDCodeBenchEstimates(builder.CaseBuilder):
    """Depth, flow, tracks and features of 100 real and 100 synthetic videos."""

    BUILDER_CONFIGS = builder.builder_configs(*estimates.ESTIMATES.configs)
