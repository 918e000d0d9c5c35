"""Reading and writing EDM4hep files."""
