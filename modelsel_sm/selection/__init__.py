"""``select``, ``compare`` and ``Selection``: from structures and criteria to a pick."""
