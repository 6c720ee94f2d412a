"""The types and small tools that every other layer shares."""
