"""Train a run: resume it, feed it, validate it and keep its records."""
