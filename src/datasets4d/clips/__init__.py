"""Windows over cases, transforms that move every column together, and batches."""
