"""Read a user's frame into clean columns. Nothing here knows of formulas."""
