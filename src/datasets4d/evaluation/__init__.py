"""Scores by layer."""
