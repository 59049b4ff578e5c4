"""A generated sample of all seven configs, written as the published sets are, and the demo that streams it."""
