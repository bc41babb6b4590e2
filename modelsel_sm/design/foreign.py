"""Recover the design of a model that statsmodels built by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import patsy

from modelsel_sm.data.columns import as_frame, tidy_label
from modelsel_sm.data.rows import Rows, read_rows
from modelsel_sm.design.build import build_designs
from modelsel_sm.design.design import Design
from modelsel_sm.design.readers import Reader, learn
from modelsel_sm.formulas.formula import Formula
from modelsel_sm.formulas.syntax import column_variable
from modelsel_sm.support.arrays import FloatArray

_OFFSET = column_variable("(offset)")
_LOG_EXPOSURE = column_variable("(log exposure)")
GIVEN = {"offset": _OFFSET, "exposure": _LOG_EXPOSURE}
"""Stand-in columns for the arrays that a model was given beside its formula."""


def offset_and_exposure(design: Design) -> tuple[FloatArray | None, FloatArray | None]:
    """Return the training rows' offset in the two parts that statsmodels keeps apart."""
    offsets = design.formula.offsets
    if _LOG_EXPOSURE not in offsets:
        return design.offset(), None
    others = replace(
        design.formula, offsets=tuple(f for f in offsets if f != _LOG_EXPOSURE)
    )
    exposure = np.exp(design.rows.columns[_LOG_EXPOSURE.label])
    return replace(design, formula=others).offset(), exposure


def formula_text(formula: Formula) -> str:
    """Write a formula as its model was given it, without the stand-in columns."""
    own = tuple(
        variable for variable in formula.offsets if variable not in GIVEN.values()
    )
    return replace(formula, offsets=own).text()


def with_no_given_offset(data: Any, designs: Sequence[Design]) -> Any:
    """Add the stand-in columns to new data, as zeros, which is what statsmodels assumes."""
    labels = given_labels(designs)
    return (
        as_frame(data, "new_data").assign(**dict.fromkeys(labels, 0.0))
        if labels
        else data
    )


def given_labels(designs: Sequence[Design]) -> set[str]:
    return {
        f.label
        for design in designs
        for f in design.formula.offsets
        if f in GIVEN.values()
    }


def read_new(design: Design, data: Any) -> Rows:
    return design.read(with_no_given_offset(data, [design]))


def _column_names(model: Any, width: int) -> list[str]:
    """Name the columns. Some models add the names of other parameters to ``exog_names``."""
    names = getattr(model.data.orig_exog, "columns", None)
    if names is None or len(names) != width:
        names = model.exog_names or ()
    return (
        list(map(str, names))
        if len(names) == width
        else [f"x{i}" for i in range(width)]
    )


def design_of_arrays(model: Any) -> Design:
    """Treat each column of the model's matrix as a numeric term."""
    y = np.array(model.endog, dtype=float).reshape(len(model.endog))
    exog = (
        np.empty((len(y), 0))
        if model.exog is None
        else np.array(model.exog, dtype=float, order="F")
    )
    names = _column_names(model, exog.shape[1])
    if len(set(names)) < len(names):
        raise ValueError("The model has columns with the same name. Rename them.")
    intercept = names[:1] == ["Intercept"] and bool((exog[:, 0] == 1).all())
    columns = dict(list(zip(names, exog.T, strict=True))[intercept:])
    readers = {
        f: Reader(f, {f.label: "numbers"}, {}) for f in map(column_variable, columns)
    }
    response = model.endog_names
    formula = Formula(
        column_variable(
            response if isinstance(response, str) else " + ".join(response)
        ),
        tuple((variable,) for variable in readers),
        intercept,
    )
    index = pd.Index(
        range(len(exog)) if model.data.row_labels is None else model.data.row_labels
    )
    rows = Rows(columns, len(exog), index)
    kinds: dict[str, Any] = dict.fromkeys(columns, "numbers")
    return _with_settings(
        Design(formula, rows, readers, kinds, {}, y, dropped=index[:0]), model
    )


def design_of_formula(
    model: Any, spec: Any, namespace: Mapping[str, Any], any_order: bool = False
) -> Design | None:
    """Build the model's formula again, or return None if that gives another matrix.

    With ``any_order``, the same columns in another order will do.
    """
    frame, text = getattr(model.data, "frame", None), getattr(model, "formula", None)
    if frame is None or not isinstance(text, str):
        return None
    levels, names = {}, dict(namespace)
    if isinstance(spec, patsy.DesignInfo):
        for variable, info in spec.factor_infos.items():
            if info.categories is not None:
                levels[variable.name()] = [
                    tidy_label(c) if isinstance(c, str) else c for c in info.categories
                ]
            known = info.state["eval_env"].namespace
            for name in patsy.eval.ast_names(variable.name()):
                if name in known and known[name] is not getattr(
                    patsy.builtins, name, None
                ):
                    names[name] = known[name]
    try:
        is_used = np.ones(len(as_frame(frame)), dtype=bool)
        is_used[list(getattr(model.data, "missing_row_idx", ()))] = False
        (design,) = build_designs([text], frame, names, subset=is_used, levels=levels)
        if not is_used.all():
            design = _learned_before_dropping(design, frame)
    except (ValueError, IndexError):
        return None
    if not is_same_matrix(design.matrix(), model.exog, any_order):
        return None
    y, classes = np.array(model.endog, dtype=float), design.classes
    if classes is not None and len(classes) == 2 and not np.array_equal(y, design.y):
        classes = classes[::-1]  # patsy makes the first label the event
    dropped = as_frame(frame).index[~is_used]
    return _with_settings(replace(design, y=y, classes=classes, dropped=dropped), model)


def is_same_matrix(
    ours: FloatArray, theirs: FloatArray, any_order: bool = False
) -> bool:
    """Whether two design matrices have the same columns, to rounding."""
    if ours.shape != theirs.shape:
        return False
    if any_order:
        # Only equal columns have the same product with an irregular vector.
        probe = np.sin(np.arange(1, len(ours) + 1) ** 2)
        ours = ours[:, np.argsort(probe @ ours)]
        theirs = theirs[:, np.argsort(probe @ theirs)]
    return np.allclose(ours, theirs, 1e-9, 1e-9 * np.abs(ours).max(axis=0))


def read_constraints(
    constraints: object, names: Sequence[str]
) -> tuple[FloatArray, FloatArray]:
    """Return R and q of the constraints R b = q, given as text or as matrices."""
    parsed = patsy.DesignInfo(names).linear_constraint(constraints)
    return parsed.coefs, parsed.constants


def _learned_before_dropping(design: Design, frame: Any) -> Design:
    """patsy's transforms learn from all the rows, even those that it then drops."""
    readers = dict(design.readers)
    for variable, reader in design.readers.items():
        if isinstance(reader, Reader) and reader.memory and reader.is_row_by_row:
            rows = read_rows(frame, reader.kinds).complete()
            readers[variable] = learn(
                variable,
                rows,
                reader.kinds,
                reader.scope,
                is_strict=False,
                levels=reader.levels,
            )
    return replace(design, readers=readers)


def _with_settings(design: Design, model: Any) -> Design:
    """Add the weights, trials and offset that the model was given beside its formula."""
    weights = getattr(
        model, "var_weights" if hasattr(model, "family") else "weights", None
    )
    trials = getattr(model, "n_trials", None)
    weights, trials = (
        None if v is None or np.all(v == 1) else np.array(v, float)
        for v in (weights, trials)
    )
    design = replace(design, weights=weights, trials=trials)
    for attribute, variable in GIVEN.items():
        # statsmodels keeps the exposure as its logarithm, and 0.14 deletes what is None.
        values = getattr(model, attribute, None)
        if values is None:
            continue
        design.rows.columns[variable.label] = np.array(values, dtype=float)
        design = replace(
            design,
            formula=replace(
                design.formula, offsets=(*design.formula.offsets, variable)
            ),
            readers={
                **design.readers,
                variable: Reader(variable, {variable.label: "numbers"}, {}),
            },
            kinds={**design.kinds, variable.label: "numbers"},
        )
    return design if weights is None else design.keeping(weights > 0)
