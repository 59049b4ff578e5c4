"""A module for each family of metrics. `datasets4d.metrics` has their public functions."""
