"""The validated study file, and the shipped studies."""
