"""Additive models: B-splines, their sparse products, and smoothness by REML."""
