"""Estimators of the position and direction of a shower."""
