"""The CUDA path: nvdiffrast finds each pixel's triangle, and all other work on pixels is plain torch on its device.

Results are the same on every run: no sum depends on the order in which a GPU's threads finish.
"""
