"""Rank the runs of a workspace, say how they differ, and keep their public scores."""
