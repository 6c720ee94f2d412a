"""Make an ensemble of runs and submission files."""
