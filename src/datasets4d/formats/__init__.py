"""Bytes to arrays: the reference, the lazy array, and a module for each file format."""
