"""The frame cache: decoded and resized frames on disk, for every worker, rank, epoch and later run."""
