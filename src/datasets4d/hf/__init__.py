"""Everything that touches `datasets`: the feature, the builder, `load_dataset` and the patches."""

from datasets4d.hf import patches

patches.install()
