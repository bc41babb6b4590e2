"""``compare``: risk for a list of formulas or of fitted models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from modelsel_sm import families
from modelsel_sm.checks import listing
from modelsel_sm.criteria.registry import resolve_all
from modelsel_sm.design.build import build_designs, read_extra
from modelsel_sm.design.columns import Table, as_frame
from modelsel_sm.design.design import Design
from modelsel_sm.design.expression import caller_namespace
from modelsel_sm.design.rows import Rows
from modelsel_sm.models.api import design_of_fit, estimates_if_sound
from modelsel_sm.selection.request import make_sample, per_row_options
from modelsel_sm.selection.result import Selection
from modelsel_sm.selection.sources import Member, Source
from modelsel_sm.selection.stack import POSITION


def compare(
    models: Any,
    data: Any = None,
    *,
    criteria: Any = None,
    sigma: Any = None,
    weights: Any = None,
    family: Any = None,
    loss: Any = None,
    rng: Any = 0,
    n_jobs: int | None = None,
) -> Selection:
    """Score a list of models on one set of rows.

    Formulas are all fitted to the rows that every one of them can use. Fitted models must already
    agree in their rows, weights, response and family. The other options are those of
    :func:`select`, and sigma comes from the most complex model.

    Parameters
    ----------
    models : list or dict
        Formulas, or fitted OLS, WLS or GLM results. A dict gives their labels.
    data : DataFrame, optional
        For formulas. With fitted models it only supplies columns such as a criterion's ``groups``.

    Returns
    -------
    Selection

    Examples
    --------
    >>> models = {"line": "mpg ~ weight", "curve": "mpg ~ ns(weight, df=3)", "both": "mpg ~ weight + year"}
    >>> ms.compare(models, auto).choices.candidate[0]
    'both'
    """
    if not isinstance(models, Mapping | list | tuple) or not models:
        raise TypeError("models must be a list or dict of formulas or of fitted models, and not empty.")
    given = list(models.values() if isinstance(models, Mapping) else models)
    resolved, namespace = resolve_all(criteria), caller_namespace()
    extras = per_row_options(resolved)
    if all(isinstance(model, str) for model in given):
        if data is None:
            raise ValueError("Formulas need data. Write compare(formulas, data).")
        designs = build_designs(given, data, namespace, weights=weights, extras=extras)
        members = [
            Member(" ".join(text.split()), design) for text, design in zip(given, designs, strict=True)
        ]
        columns = {key: designs[0].rows.columns[key] for key in extras}
    elif any(isinstance(model, str) for model in given):
        raise TypeError("models must be all formulas or all fitted models.")
    else:
        if weights is not None or family is not None:
            raise ValueError("Fitted models bring their own weights and family. Leave those out.")
        members, family = _fitted_members(given, namespace)
        table = _table_for(members[0].design, data) if extras else None
        columns = {key: read_extra(values, key, table) for key, values in extras.items() if table}

    members = _labelled(members, list(map(str, models)) if isinstance(models, Mapping) else None)
    for member in members[1:]:
        _check_alike(members[0], member)
    first = members[0].design
    rows = Rows({POSITION: np.arange(first.nobs), **columns}, first.nobs, first.rows.index)
    response = replace(first, formula=replace(first.formula, terms=(), offsets=()), rows=rows, kinds={})
    sample = make_sample(
        response, (), resolved, sigma=sigma, family=family, loss=loss, rng=rng, n_jobs=n_jobs
    )
    return Selection(Source(sample, members=members))


def _fitted_members(fits: Sequence[Any], namespace: Mapping[str, Any]) -> tuple[list[Member], Any]:
    members = []
    for number, fit in enumerate(fits, 1):
        design, source = design_of_fit(fit, namespace)
        label = " ".join(str(getattr(fit.model, "formula", f"model {number}")).split())
        members.append(Member(label, design, source, estimates_if_sound(fit, design)))
    kinds = [getattr(fit.model, "family", None) for fit in fits]
    if len(described := dict.fromkeys(map(families.describe, kinds))) > 1:
        raise ValueError(
            f"The models differ in their family ({listing(described)}), so their losses do not compare."
        )
    return members, "gaussian" if families.is_least_squares(kinds[0]) else kinds[0]


def _labelled(members: list[Member], labels: list[str] | None) -> list[Member]:
    labels = labels or [member.label for member in members]
    numbered = [
        f"{x} ({labels[: i + 1].count(x)})" if labels.count(x) > 1 else x for i, x in enumerate(labels)
    ]
    return [member._replace(label=label) for member, label in zip(members, numbered, strict=True)]


def _table_for(design: Design, data: Any) -> Table:
    """Return the rows of ``data`` that a fit used."""
    index = pd.Index(design.rows.index)
    frame = pd.DataFrame(index=index) if data is None else as_frame(data)
    if not frame.index.equals(index):
        if not frame.index.is_unique or not index.isin(frame.index).all():
            raise ValueError("data must have the fitted models' rows, under a unique index.")
        frame = frame.loc[index]
    return Table(frame)


def _check_alike(first: Member, other: Member) -> None:
    a, b = first.design, other.design
    if a.rows is b.rows and a.formula.response == b.formula.response:
        return
    pair, labels = f"{first.label!r} and {other.label!r}", [pd.Index(d.rows.index) for d in (a, b)]
    has_labels = "arrays" not in (first.source, other.source)
    if a.nobs != b.nobs or (has_labels and not labels[0].equals(labels[1])):
        only = labels[0].symmetric_difference(labels[1], sort=False)
        how = f"only one has {listing(only)}" if len(only) else "in another order or number"
        raise ValueError(
            f"{pair} were fitted to different rows ({a.nobs} and {b.nobs}; {how}). "
            "Pass formulas and data, so that all use the same rows."
        )
    if not np.allclose(a.y, b.y, rtol=1e-12, atol=0):
        names = [d.formula.response.label for d in (a, b)]
        how = (
            f"{names[0]} and {names[1]}"
            if names[0] != names[1]
            else f"{names[0]} has other values, or other rows"
        )
        raise ValueError(f"{pair} have different responses ({how}), so their scores do not compare.")
    for name in ("weights", "trials"):
        ours, theirs = (1.0 if (v := getattr(d, name)) is None else v for d in (a, b))
        if not np.allclose(ours, theirs, rtol=1e-12, atol=0):
            raise ValueError(f"{pair} have different {name}, so their scores do not compare.")
