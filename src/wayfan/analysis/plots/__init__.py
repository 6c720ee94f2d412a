"""Figures. Each function returns a matplotlib figure, and none touches the state of pyplot."""
