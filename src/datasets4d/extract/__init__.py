"""Depth, flow and tracks of 4DCodeBench's synthetic worlds.

`command` is the command line and `pipeline.extract_world` extracts one world. Nothing is imported here, so that
building the argument parser stays instant.
"""
