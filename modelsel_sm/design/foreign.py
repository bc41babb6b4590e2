"""Recover the design of a model that statsmodels built by itself."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import patsy

from modelsel_sm.design.build import build_designs
from modelsel_sm.design.columns import as_frame, tidy_label
from modelsel_sm.design.design import Design
from modelsel_sm.design.formula import Formula
from modelsel_sm.design.readers import Reader, learn
from modelsel_sm.design.rows import Rows, read_rows
from modelsel_sm.design.syntax import column_factor

GIVEN_OFFSET = column_factor("(offset)")
"""Stands for an offset or exposure that was passed as an array."""


def design_of_arrays(model: Any) -> Design:
    """Treat each column of the model's matrix as a numeric term."""
    names = [str(name) for name in model.exog_names]
    if len(set(names)) < len(names):
        raise ValueError("The model has columns with the same name. Rename them.")
    exog = np.array(model.exog, dtype=float, order="F")
    intercept = names[0] == "Intercept" and bool((exog[:, 0] == 1).all())
    columns = dict(list(zip(names, exog.T, strict=True))[intercept:])
    readers = {f: Reader(f, {f.label: "numbers"}, {}) for f in map(column_factor, columns)}
    response = model.endog_names
    formula = Formula(
        column_factor(response if isinstance(response, str) else " + ".join(response)),
        tuple((factor,) for factor in readers),
        intercept,
    )
    index = pd.Index(range(len(exog)) if model.data.row_labels is None else model.data.row_labels)
    rows = Rows(columns, len(exog), index)
    kinds: dict[str, Any] = dict.fromkeys(columns, "numbers")
    y = np.array(model.endog, dtype=float)
    return _with_settings(Design(formula, rows, readers, kinds, {}, y, dropped=index[:0]), model)


def design_of_formula(model: Any, spec: Any, namespace: Mapping[str, Any]) -> Design | None:
    """Build the model's formula again, or return None if that does not give the same matrix."""
    frame, text = getattr(model.data, "frame", None), getattr(model, "formula", None)
    if frame is None or not isinstance(text, str):
        return None
    levels, names = {}, dict(namespace)
    if isinstance(spec, patsy.DesignInfo):
        for factor, info in spec.factor_infos.items():
            if info.categories is not None:
                levels[factor.name()] = [tidy_label(c) if isinstance(c, str) else c for c in info.categories]
            known = info.state["eval_env"].namespace
            for name in patsy.eval.ast_names(factor.name()):
                if name in known and known[name] is not getattr(patsy.builtins, name, None):
                    names[name] = known[name]
    try:
        is_used = np.ones(len(as_frame(frame)), dtype=bool)
        is_used[list(getattr(model.data, "missing_row_idx", ()))] = False
        (design,) = build_designs([text], frame, names, subset=is_used, levels=levels)
        if not is_used.all():
            design = _learned_before_dropping(design, frame)
    except (ValueError, IndexError):
        return None
    matrix = design.matrix()
    if matrix.shape != model.exog.shape or not np.allclose(
        matrix, model.exog, 1e-9, 1e-9 * np.abs(matrix).max(axis=0)
    ):
        return None
    y, classes = np.array(model.endog, dtype=float), design.classes
    if classes is not None and not np.array_equal(y, design.y):
        classes = classes[::-1]  # patsy makes the first label the event
    dropped = as_frame(frame).index[~is_used]
    return _with_settings(replace(design, y=y, classes=classes, dropped=dropped), model)


def _learned_before_dropping(design: Design, frame: Any) -> Design:
    """patsy's transforms learn from all the rows, even those that it then drops."""
    readers = dict(design.readers)
    for factor, reader in design.readers.items():
        if isinstance(reader, Reader) and reader.memory and reader.is_row_by_row:
            rows = read_rows(frame, reader.kinds).complete()
            readers[factor] = learn(
                factor, rows, reader.kinds, reader.scope, is_strict=False, levels=reader.levels
            )
    return replace(design, readers=readers)


def _with_settings(design: Design, model: Any) -> Design:
    """Add the weights, trials and offset that the model was given beside its formula."""
    weights = getattr(model, "var_weights" if hasattr(model, "family") else "weights", None)
    trials = getattr(model, "n_trials", None)
    weights, trials = (None if v is None or np.all(v == 1) else np.array(v, float) for v in (weights, trials))
    design = replace(design, weights=weights, trials=trials)
    offset = getattr(model, "_offset_exposure", 0.0)
    if np.ndim(offset):
        name = GIVEN_OFFSET.label
        design.rows.columns[name] = np.array(offset, dtype=float)
        design = replace(
            design,
            formula=replace(design.formula, offsets=(GIVEN_OFFSET,)),
            readers={**design.readers, GIVEN_OFFSET: Reader(GIVEN_OFFSET, {name: "numbers"}, {})},
            kinds={**design.kinds, name: "numbers"},
        )
    return design if weights is None else design.keeping(weights > 0)
