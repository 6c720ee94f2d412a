"""A small, seeded traffic simulation, written out as a competition in Lyft's file formats."""
