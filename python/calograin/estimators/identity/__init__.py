"""Estimators of which beam an event is from."""
