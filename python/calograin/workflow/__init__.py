"""Running a study through Snakemake."""
