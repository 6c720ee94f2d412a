"""Building blocks that several model types share."""
