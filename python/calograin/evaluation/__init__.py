"""Resolutions with errors, and comparisons of samples."""
