"""``select``, ``compare`` and ``Selection``: from structures and criteria to a choice."""
