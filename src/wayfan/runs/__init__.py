"""A run on disk, and its forecasts."""
