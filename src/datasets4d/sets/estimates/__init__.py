"""4DCodeBench's estimates."""
