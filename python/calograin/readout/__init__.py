"""Merging cells into a coarser design, and digitising them."""
