"""The heaviest models that together hold some share of the weight."""

from typing import cast

import numpy as np
import pandas as pd

from modelsel_sm.core.abilities import Search
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion, Scores
from modelsel_sm.core.description import Columns
from modelsel_sm.paths.subset_fits import heaviest_holding
from modelsel_sm.selection import weighting
from modelsel_sm.selection.scoring import score
from modelsel_sm.selection.weighting import Prior
from modelsel_sm.support.arrays import FloatArray, IntArray

_DESCRIBING = ("structure", "terms", "n_terms", "formula")


def confidence_set(
    path: Candidates,
    columns: Columns,
    criterion: Criterion,
    scores: Scores,
    level: float,
    prior: Prior | None,
    listed_only: bool,
) -> pd.DataFrame:
    """``columns`` are those of the selection's table."""
    if scores.error_products is not None:
        raise ValueError(
            f"Weights by {criterion.name!r} come from stacking, and are not the chance "
            "that each model is the best. Use a criterion such as 'aicc' or 'bic'."
        )
    if listed_only or not weighting.needs_every_subset(path, criterion):
        weights = weighting.mixture(path, criterion, scores, prior, listed_only).listed
        places = heaviest_holding(weights, level)
        return _table(columns, criterion, scores.values, weights, places)

    unlisted, own = weighting.over_subsets(path, criterion, scores, prior)
    subsets, weights = unlisted.heaviest(cast(Search, path), own, level)
    subsets.sigma = path.sigma
    described = {
        "candidate": subsets.labels,
        "complexity": subsets.complexity,
        **subsets.describe().columns(),
    }
    values = score(subsets, criterion).values
    return _table(described, criterion, values, weights, np.arange(len(weights)))


def _table(
    columns: Columns,
    criterion: Criterion,
    values: FloatArray,
    weights: FloatArray,
    places: IntArray,
) -> pd.DataFrame:
    def chosen(names: tuple[str, ...]) -> Columns:
        return {
            name: [columns[name][place] for place in places.tolist()]
            for name in names
            if name in columns
        }

    return pd.DataFrame(
        {
            **chosen(("candidate", "complexity")),
            criterion.name: values[places],
            "delta": values[places] - values[places].min(),
            "weight": weights[places],
            "cumulative_weight": weights[places].cumsum().clip(max=1),
            **chosen(_DESCRIBING),
        }
    )
