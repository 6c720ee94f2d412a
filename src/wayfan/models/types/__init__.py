"""One module for each built-in `model_type`, named after it. Adding a file here adds a type."""
