"""``select``: risk for every candidate of a structure."""

from modelsel_sm.core.sample import DataLike
from modelsel_sm.criteria.registry import CriteriaLike, resolve_all
from modelsel_sm.data.columns import as_frame
from modelsel_sm.formulas.expression import caller_namespace
from modelsel_sm.models.arguments import FamilyLike, Sigma, Weights
from modelsel_sm.selection import survey
from modelsel_sm.selection.origin import Origin, snapshot
from modelsel_sm.selection.request import (
    LossLike,
    Seed,
    Structures,
    as_structures,
    build_design,
    make_sample,
)
from modelsel_sm.selection.result import Selection
from modelsel_sm.support.progress import working


def select(
    formula: str,
    data: DataLike,
    structure: Structures | None = None,
    *,
    criteria: CriteriaLike = None,
    sigma: Sigma | None = None,
    weights: Weights | None = None,
    family: FamilyLike | None = None,
    loss: LossLike | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Selection:
    """Fit every candidate of a structure, and score each by every criterion.

    Parameters
    ----------
    formula : str
        In the syntax of R or patsy. Rows with a missing value in any of its columns are
        dropped.
    data : DataFrame, polars frame or dict
    structure : structure or list of structures, optional
        Such as :class:`Polynomial`, :class:`BestSubset` or :class:`KNN`. By default,
        subsets, the lasso, ridge, splines and a kernel compete under ``cv``, and the
        summary says what the flexible models gain over the simple ones.
    criteria : str, criterion or list of them, optional
        The first is what ``best()`` uses. By default the structure's safest, and then
        ``vc_bound``, ``aic_fixed`` and ``bic_fixed``, or ``bic`` and ``aic`` if the
        loss is not squared error.
    sigma : float or fitted model, optional
        The noise standard deviation at weight 1. By default, that of the structure's
        low-bias model.
    weights : str, Series or array_like, optional
        A column's name, a Series (aligned by index) or an array. Rows of weight 0 are
        dropped.
    family : str or statsmodels family, optional
        For a GLM: "binomial", "poisson", "gamma", "negative_binomial", "quasipoisson"
        or "quasibinomial". A response of two labels implies binomial.
    loss : str or callable, optional
        "squared", "absolute", "deviance", "log_loss", "zero_one", "auc" (for 1 − AUC),
        or ``loss(y, prediction)`` for each row. By default the deviance for a GLM,
        "zero_one" for other classifiers, and otherwise "squared". It judges the
        candidates, and does not change how they are fitted.
    rng : int, Generator or None, default 0
        The seed for folds and resamples.
    n_jobs : int, optional
        Threads for subset and neighbour searches. By default all cores, or one inside a
        worker.

    Returns
    -------
    Selection

    Examples
    --------
    >>> sel = ms.select("mpg ~ . - name", auto, ms.BestSubset(), criteria=["bic", "cv"])
    >>> sel.best().params.round(3).to_dict()
    {'Intercept': -18.046, 'weight': -0.006, 'year': 0.757, 'origin': 1.15}
    """
    structures = () if structure is None else as_structures(structure)
    resolved = resolve_all(criteria)
    with working("Selecting"):
        frame = as_frame(data)
        design = build_design(formula, frame, caller_namespace(), weights, resolved)
        sample = make_sample(
            design,
            structures,
            resolved,
            sigma=sigma,
            family=family,
            loss=loss,
            rng=rng,
            n_jobs=n_jobs,
        )
        if structure is None:
            sample, structures = survey.set_up(sample)
        return Selection(Origin(sample, structures, data=snapshot(frame)))
