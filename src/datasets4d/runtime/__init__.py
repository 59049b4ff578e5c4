"""What every layer needs: errors, limits, threads, compiling kernels, and what is per process."""
