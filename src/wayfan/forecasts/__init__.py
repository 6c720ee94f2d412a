"""Merging, matching and storing forecasts."""
