"""Adapt a run to a new site, or measure what that gains."""
