"""Fit many sets of one design's columns, by least squares or as a GLM."""
