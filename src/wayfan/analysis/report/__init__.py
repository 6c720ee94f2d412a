"""The pages on runs and on data. Each is one HTML file that needs no other file, no network and no script."""
