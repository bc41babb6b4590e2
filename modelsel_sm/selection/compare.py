"""``compare``: risk for a list of formulas or of fitted models."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from modelsel_sm.core.candidates import Model
from modelsel_sm.core.sample import DataLike
from modelsel_sm.criteria.registry import CriteriaLike, resolve_all
from modelsel_sm.data.columns import Table, as_frame
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.build import build_designs, read_extra
from modelsel_sm.design.design import Design
from modelsel_sm.formulas.expression import caller_namespace
from modelsel_sm.models.arguments import FamilyLike, Sigma, Weights
from modelsel_sm.paths.combined import POSITION, numbered
from modelsel_sm.selection.likeness import check_alike
from modelsel_sm.selection.members import Member, member_of_fit, shared_family
from modelsel_sm.selection.origin import Origin, snapshot
from modelsel_sm.selection.request import LossLike, Seed, make_sample, per_row_options
from modelsel_sm.selection.result import Selection


def compare(
    models: Iterable[str | Model] | Mapping[str, str | Model],
    data: DataLike | None = None,
    *,
    criteria: CriteriaLike = None,
    sigma: Sigma | None = None,
    weights: Weights | None = None,
    family: FamilyLike | None = None,
    loss: LossLike | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Selection:
    """Score a list of models on one set of rows.

    Formulas are all fitted to the rows that every one of them can use. Fitted models
    must already agree in their rows, weights and response. Their families and links may
    differ, but a density does not compare with a probability. The other options are
    those of :func:`select`, and sigma or a quasi dispersion comes from the most complex
    model.

    Parameters
    ----------
    models : list or dict
        Formulas, or any fitted statsmodels results that have a likelihood. A dict gives
        their labels.
    data : DataFrame, optional
        For formulas. With fitted models it only supplies columns such as a
        criterion's ``groups``.

    Returns
    -------
    Selection

    Examples
    --------
    >>> models = {"line": "mpg ~ weight", "both": "mpg ~ weight + year"}
    >>> ms.compare(models, auto).choices.candidate[0]
    'both'
    """
    if not isinstance(models, Mapping | list | tuple) or not models:
        raise TypeError(
            "models must be a list or dict of formulas or of fitted models, and not "
            "empty."
        )
    given = list(models.values() if isinstance(models, Mapping) else models)
    resolved = resolve_all(criteria)
    namespace = caller_namespace()
    extras = per_row_options(resolved)
    data = None if data is None else snapshot(as_frame(data))
    if all(isinstance(model, str) for model in given):
        if data is None:
            raise ValueError("Formulas need data. Write compare(formulas, data).")
        designs = build_designs(given, data, namespace, weights=weights, extras=extras)
        members = [
            Member(" ".join(text.split()), design)
            for text, design in zip(given, designs, strict=True)
        ]
        columns = {key: designs[0].rows.columns[key] for key in extras}
    elif any(isinstance(model, str) for model in given):
        raise TypeError("models must be all formulas or all fitted models.")
    else:
        if weights is not None or family is not None:
            raise ValueError(
                "Fitted models bring their own weights and family. Leave those out."
            )
        members = [
            member_of_fit(fit, number, namespace) for number, fit in enumerate(given, 1)
        ]
        table = _table_for(members[0].design, data) if extras else None
        columns = {
            key: read_extra(values, key, table)
            for key, values in extras.items()
            if table
        }

    labels = list(map(str, models)) if isinstance(models, Mapping) else None
    members = _labelled(members, labels)
    for member in members[1:]:
        check_alike(members[0], member)
    if members[0].family is not None:
        family, shared_loss = shared_family(members)
        loss = shared_loss if loss is None else loss
    first = members[0].design
    columns = {POSITION: np.arange(first.nobs), **columns}
    rows = Rows(columns, first.nobs, first.rows.index)
    readers = {
        variable: reader
        for member in members
        for variable, reader in member.design.readers.items()
    }
    bare = replace(first.formula, terms=(), offsets=())
    response = replace(first, formula=bare, rows=rows, readers=readers, kinds={})
    sample = make_sample(
        response,
        (),
        resolved,
        sigma=sigma,
        family=family,
        loss=loss,
        rng=rng,
        n_jobs=n_jobs,
    )
    return Selection(Origin(sample, members=members, data=data))


def _labelled(members: list[Member], labels: list[str] | None) -> list[Member]:
    labels = labels or [member.label for member in members]
    distinct = numbered(labels, "{} ({})")
    return [
        member._replace(label=label)
        for member, label in zip(members, distinct, strict=True)
    ]


def _table_for(design: Design, data: DataLike | None) -> Table:
    """Return the rows of ``data`` that a fit used."""
    index = pd.Index(design.rows.index)
    frame = pd.DataFrame(index=index) if data is None else as_frame(data)
    if not frame.index.equals(index):
        if not frame.index.is_unique or not index.isin(frame.index).all():
            raise ValueError(
                "data must have the fitted models' rows, under a unique index."
            )
        frame = frame.loc[index]
    return Table(frame)
