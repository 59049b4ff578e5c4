"""Fast, lazy Hugging Face datasets for 4D vision."""
