"""Bytes to arrays: the reference, the lazy array, and a reader for each file format."""
