"""Reading a synthetic world: its camera, meshes and particles, from a folder or one packed file."""
