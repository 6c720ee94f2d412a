"""Data frames of tracks as scenes to forecast in, read as the format that a run was trained on would read them."""
