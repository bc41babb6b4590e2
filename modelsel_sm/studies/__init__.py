"""Repeat a whole selection on simulated or held-out data, to learn how well it does."""
