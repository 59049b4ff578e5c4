"""A scorer for each task: what a model's output is, and how it is compared with a case."""
