"""Getting more from little data: augmentation search, and adaptation to a new site."""
