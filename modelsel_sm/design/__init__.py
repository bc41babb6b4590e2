"""A formula learned on its training rows, which turns any rows into a matrix."""
