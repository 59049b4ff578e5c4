"""A case as a recording for the Rerun viewer. `scene` has its geometry, and needs no Rerun."""
