"""4DCodeBench's scores of a submitted world against a real video's estimates."""
