"""Structures say which candidates exist, and fit them all at once."""
