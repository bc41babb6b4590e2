"""Bases and other transforms that learn from the training rows."""
