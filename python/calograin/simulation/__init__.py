"""The steering file, and launching and checking ddsim jobs."""
