"""Get more from little data: search for augmentations, and adapt a run to a new site."""
