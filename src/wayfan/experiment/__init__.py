"""Experiment files: their schema, and how they are found, read and combined."""
