"""Hand row weights to every model inside an estimator, or refuse.

Where a keyword of ``fit`` reaches them all, it is used as one would by hand: a search
over a pipeline gets ``ridge__sample_weight``. No keyword reaches a pipeline inside a
vote, so there scikit-learn's metadata routing takes the weights down. Either way, the
steps that prepare a pipeline's inputs are not weighted.
"""

import inspect
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module

from modelsel_sm.models.estimator_parts import (
    Estimator,
    estimators_in,
    is_kind_of,
    options_of,
    parts,
)
from modelsel_sm.support.arrays import FloatArray

_WEIGHT = "sample_weight"

# These pass ``sample_weight`` on, although their signatures may not name it.
_FORWARDING = {
    "StackingClassifier",
    "StackingRegressor",
    "TransformedTargetRegressor",
    "VotingClassifier",
    "VotingRegressor",
}


def weight_options(
    estimator: Estimator, weights: FloatArray
) -> tuple[dict[str, FloatArray], bool]:
    """Return the keywords for ``fit``, and whether they need metadata routing.

    For routing, the estimator is changed to ask for the weights, so pass a copy.
    """
    for model in _models(estimator):
        if not _members(model) and not _names_weight(model):
            raise ValueError(
                f"{type(model).__name__} takes no sample_weight. Leave weights out, "
                "or use an estimator that takes them."
            )
    keyword = _keyword(estimator)
    if keyword is not None:
        return {keyword: weights}, False
    if not _request_weights(estimator):
        raise ValueError(
            f"{type(estimator).__name__} cannot pass weights to every model inside it. "
            "Leave weights out, or give those models to Estimators by themselves."
        )
    return {_WEIGHT: weights}, True


def routing(is_on: bool) -> AbstractContextManager[None]:
    """Switch metadata routing for this thread, whatever the user has set."""
    # scikit-learn is optional, and is already imported if an estimator is built on it.
    sklearn = sys.modules.get("sklearn")
    if sklearn is None:
        return nullcontext()
    return sklearn.config_context(enable_metadata_routing=is_on)


def _names_weight(model: Estimator) -> bool:
    return _WEIGHT in inspect.signature(model.fit).parameters


def _is_pipeline(model: Estimator) -> bool:
    return hasattr(model, "named_steps")


def _is_search(model: Estimator) -> bool:
    return {"estimator", "refit", "scoring"} <= options_of(model).keys()


def _members(model: Estimator) -> list[Estimator]:
    """Return the models that this one fits to the response."""
    if _is_pipeline(model):
        return list(estimators_in(model.steps[-1]))
    options = options_of(model)
    if "bootstrap" in options:
        # Bagging can draw rows by weight, so its members need not take any.
        return []
    return [
        member for member in estimators_in(options) if hasattr(type(member), "predict")
    ]


def _models(model: Estimator) -> Iterator[Estimator]:
    """Yield a model and all those below it that the weights must reach."""
    yield model
    for member in _members(model):
        yield from _models(member)


def _keyword(model: Estimator) -> str | None:
    """Return the keyword of ``fit`` that reaches every model inside, if one does."""
    if _is_pipeline(model):
        name, last = model.steps[-1]
        keyword = _keyword(last)
        return keyword and f"{name}__{keyword}"
    if _is_search(model):
        return _keyword(model.estimator)
    is_forwarding = is_kind_of(model, _FORWARDING)
    is_understood = all(_keyword(member) == _WEIGHT for member in _members(model))
    if is_understood and (is_forwarding or _names_weight(model)):
        return _WEIGHT
    return None


def _request_weights(estimator: Estimator) -> bool:
    """Have the models ask for routed weights. Return whether all will get them."""
    models = list(_models(estimator))
    if not all(hasattr(model, "get_metadata_routing") for model in models):
        return False
    with routing(True):
        for part in parts(estimator):
            is_model = any(part is model for model in models)
            if hasattr(part, "set_fit_request") and _names_weight(part):
                part.set_fit_request(sample_weight=is_model)
            if hasattr(part, "set_score_request"):
                part.set_score_request(sample_weight=True)
            if _is_search(part) and isinstance(part.scoring, str):
                scorer = import_module("sklearn.metrics").get_scorer(part.scoring)
                part.scoring = scorer.set_score_request(sample_weight=True)
        try:
            return all(
                model.get_metadata_routing().consumes("fit", [_WEIGHT])
                for model in models
            )
        except NotImplementedError:
            return False
