"""Depth, flow and tracks of 4DCodeBench's synthetic worlds.

`batch.extract_cases` extracts many worlds and `pipeline.extract_world` one. Nothing is imported here, so that building
the argument parser stays instant.
"""

HUB_REPO = "4DCodeBench/Dataset-Synthetic"  # of the packed worlds
