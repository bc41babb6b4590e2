"""Searches and sums over subsets of terms."""
