"""A small, seeded traffic simulation, for the demo."""
