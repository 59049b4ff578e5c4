"""Compressing ground truth and putting a case's files in place."""
