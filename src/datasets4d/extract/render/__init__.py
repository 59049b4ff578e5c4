"""From a world's meshes to depth, flow and tracks, on the CPU or through CUDA."""
