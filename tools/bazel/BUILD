# Build rules and the description of the conda environment.
