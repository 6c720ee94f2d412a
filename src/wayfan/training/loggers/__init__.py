"""Where learning curves go."""
