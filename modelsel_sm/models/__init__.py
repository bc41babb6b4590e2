"""Fitted models: the statsmodels subclasses, and the winners of the other structures."""
