"""Fitted models: the statsmodels subclasses, and the other structures' winners.

Start at ``api``. ``linear`` and ``generalized`` subclass statsmodels' models, and
``results`` holds what they share. ``solver`` fits every GLM. ``predictor`` is the base
of the models that are not statsmodels'. ``foreign`` reads fits that we cannot refit.
"""
