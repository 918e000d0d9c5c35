"""Which events a study needs, and which of them it can use."""
