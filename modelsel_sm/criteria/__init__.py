"""Criteria turn a path into scores. Their hooks are in ``core/criterion.py``."""
