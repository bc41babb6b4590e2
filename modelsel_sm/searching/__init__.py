"""Searches among subsets of terms, for least squares and for GLMs."""
