"""geo4d_evals."""
