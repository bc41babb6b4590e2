"""Recover the design of a model that statsmodels built by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import patsy

from modelsel_sm.bases.patsy_internals import captured_names
from modelsel_sm.data.columns import FrameLike, Kind, Level, as_frame, tidy_label
from modelsel_sm.data.rows import Rows, read_rows
from modelsel_sm.design.build import build_designs
from modelsel_sm.design.design import Design
from modelsel_sm.design.readers import Reader, learn
from modelsel_sm.formulas.formula import Formula
from modelsel_sm.formulas.syntax import Variable, column_variable
from modelsel_sm.support.arrays import FloatArray

_OFFSET = column_variable("(offset)")
_LOG_EXPOSURE = column_variable("(log exposure)")
GIVEN = {"offset": _OFFSET, "exposure": _LOG_EXPOSURE}
"""Stand-in columns for the arrays that a model was given beside its formula."""

Model: TypeAlias = Any
"""A statsmodels model. Which attributes it has depends on its class and release."""

# The base classes that take such arrays, and keep each under the argument's name.
_SETTINGS = {
    "WLS": ("weights",),
    "GLM": ("var_weights", "offset", "exposure"),
    "CountModel": ("offset", "exposure"),
    "BinaryModel": ("offset",),
}


def offset_and_exposure(design: Design) -> tuple[FloatArray | None, FloatArray | None]:
    """Return the training rows' offset in the two parts that statsmodels keeps."""
    offsets = design.formula.offsets
    if _LOG_EXPOSURE not in offsets:
        return design.offset(), None
    others = tuple(offset for offset in offsets if offset != _LOG_EXPOSURE)
    formula = replace(design.formula, offsets=others)
    exposure = np.exp(design.rows.columns[_LOG_EXPOSURE.label])
    return replace(design, formula=formula).offset(), exposure


def formula_text(formula: Formula) -> str:
    """Write a formula as its model was given it, without the stand-in columns."""
    own = tuple(offset for offset in formula.offsets if offset not in GIVEN.values())
    return replace(formula, offsets=own).text()


def with_no_given_offset(data: FrameLike, designs: Sequence[Design]) -> FrameLike:
    """Add the stand-in columns to new data as zeros, as statsmodels assumes."""
    labels = given_labels(designs)
    if not labels:
        return data
    return as_frame(data, "new_data").assign(**dict.fromkeys(labels, 0.0))


def given_labels(designs: Sequence[Design]) -> set[str]:
    offsets = (offset for design in designs for offset in design.formula.offsets)
    return {offset.label for offset in offsets if offset in GIVEN.values()}


def read_new(design: Design, data: FrameLike) -> Rows:
    return design.read(with_no_given_offset(data, [design]))


def _column_names(model: Model, width: int) -> list[str]:
    """Name the columns. Some models list other parameters in ``exog_names`` too."""
    names = getattr(model.data.orig_exog, "columns", None)
    if names is None or len(names) != width:
        names = model.exog_names or ()
    if len(names) != width:
        return [f"x{i}" for i in range(width)]
    return list(map(str, names))


def _plain_reader(variable: Variable) -> Reader:
    return Reader(variable, {variable.label: "numbers"}, {})


def design_of_arrays(model: Model) -> Design:
    """Treat each column of the model's matrix as a numeric term."""
    y = np.array(model.endog, dtype=float).reshape(len(model.endog))
    if model.exog is None:
        exog = np.empty((len(y), 0))
    else:
        exog = np.array(model.exog, dtype=float, order="F")
    names = _column_names(model, exog.shape[1])
    if len(set(names)) < len(names):
        raise ValueError("The model has columns with the same name. Rename them.")
    columns = dict(zip(names, exog.T, strict=True))
    intercept = names[:1] == ["Intercept"] and bool((exog[:, 0] == 1).all())
    if intercept:
        del columns["Intercept"]

    response = model.endog_names
    if not isinstance(response, str):
        response = " + ".join(response)
    variables = list(map(column_variable, columns))
    terms = tuple((variable,) for variable in variables)
    formula = Formula(column_variable(response), terms, intercept)

    labels = model.data.row_labels
    index = pd.Index(range(len(exog)) if labels is None else labels)
    rows = Rows(columns, len(exog), index)
    readers = {variable: _plain_reader(variable) for variable in variables}
    kinds: dict[str, Kind] = dict.fromkeys(columns, "numbers")
    design = Design(formula, rows, readers, kinds, {}, y, dropped=index[:0])
    return _with_settings(design, model)


def design_of_formula(
    model: Model, spec: object, namespace: Mapping[str, object], any_order: bool = False
) -> Design | None:
    """Build the model's formula again, or return None if that gives another matrix.

    With ``any_order``, the same columns in another order will do.
    """
    # A model that was made from arrays has neither.
    frame = getattr(model.data, "frame", None)
    text = getattr(model, "formula", None)
    if frame is None or not isinstance(text, str):
        return None
    levels = {}
    names = dict(namespace)
    if isinstance(spec, patsy.DesignInfo):
        for variable, info in spec.factor_infos.items():
            if info.categories is not None:
                levels[variable.name()] = list(map(_tidy_level, info.categories))
            names |= captured_names(info)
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
    y = np.array(model.endog, dtype=float)
    classes = design.classes
    if classes is not None and len(classes) == 2 and not np.array_equal(y, design.y):
        classes = classes[::-1]  # patsy makes the first label the event
    dropped = as_frame(frame).index[~is_used]
    return _with_settings(replace(design, y=y, classes=classes, dropped=dropped), model)


def _tidy_level(level: Level) -> Level:
    return tidy_label(level) if isinstance(level, str) else level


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


def _learned_before_dropping(design: Design, frame: FrameLike) -> Design:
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


@cache
def check_settings_are_kept(model_class: type) -> None:
    """Refuse a statsmodels that keeps weights or offsets under other names.

    A model that was given no offset may lack the attribute, so a model in hand cannot
    show a rename. A tiny one that is given each setting can.
    """
    for base in model_class.__mro__:
        is_statsmodels = base.__module__.startswith("statsmodels.")
        if not is_statsmodels or base.__name__ not in _SETTINGS:
            continue
        names = _SETTINGS[base.__name__]
        settings: dict[str, object] = {name: np.full(3, 2.0) for name in names}
        if base.__name__ == "GLM":
            # Imported late, so that a least-squares fit need not load it.
            from statsmodels.genmod.families import Poisson

            settings["family"] = Poisson()  # An exposure needs the log link.
            names = (*names, "n_trials", "family")
        trial = base(np.array([0.0, 1.0, 1.0]), np.ones((3, 1)), **settings)
        for name in names:
            if getattr(trial, name, None) is None:
                raise RuntimeError(
                    f"This statsmodels does not keep {name!r} on its {base.__name__}, "
                    "so modelsel_sm would ignore it. Upgrade modelsel_sm, or install "
                    "an earlier statsmodels."
                )


def _unless_all_ones(model: Model, attribute: str) -> FloatArray | None:
    values = getattr(model, attribute, None)
    if values is None or np.all(values == 1):
        return None
    return np.array(values, float)


def _with_settings(design: Design, model: Model) -> Design:
    """Add the weights, trials and offset that were given beside the formula."""
    check_settings_are_kept(model.__class__)
    # A fitted GLM's own "weights" are those of its last iteration.
    weights_name = "var_weights" if hasattr(model, "family") else "weights"
    weights = _unless_all_ones(model, weights_name)
    trials = _unless_all_ones(model, "n_trials")
    design = replace(design, weights=weights, trials=trials)
    for attribute, variable in GIVEN.items():
        # statsmodels keeps the exposure as its logarithm. 0.14 deletes what is None.
        values = getattr(model, attribute, None)
        if values is None:
            continue
        design.rows.columns[variable.label] = np.array(values, dtype=float)
        offsets = (*design.formula.offsets, variable)
        design = replace(
            design,
            formula=replace(design.formula, offsets=offsets),
            readers={**design.readers, variable: _plain_reader(variable)},
            kinds={**design.kinds, variable.label: "numbers"},
        )
    return design if weights is None else design.keeping(weights > 0)
