"""The meaning of an expression in a model that release 0.1.0 saved.

A saved model holds its variables' code, and its coefficients fit what that code meant
then. So each reader records the *edition* of the formula language that it was learned
under. These are the parts of the first that differ from the current one.
"""

import operator

import numpy as np
import pandas as pd
import patsy.builtins

from modelsel_sm.data.columns import as_days, is_temporal
from modelsel_sm.formulas.operands import Operand
from modelsel_sm.formulas.operators import COMPARISONS

FIRST_EDITION = 1
CURRENT_EDITION = 2


def _as_numeric(x: Operand) -> Operand:
    if is_temporal(x):
        return as_days(x)
    return pd.to_numeric(pd.Series(x, dtype=object)).astype(float)


NAMES: dict[str, object] = {
    "as_numeric": _as_numeric,
    "c": lambda *values: list(values),
    "ifelse": np.where,
    "relevel": lambda x, ref: patsy.builtins.C(x, patsy.builtins.Treatment(ref)),
}


def operate(name: str, *operands: Operand) -> Operand:
    """Apply one of Python's operators, with truth values and dates as numbers."""
    function = getattr(operator, name)
    if len(operands) == 1 or name in COMPARISONS or name in ("and_", "or_"):
        return function(*operands)
    if name not in ("add", "sub"):
        operands = tuple(as_days(v) if is_temporal(v) else v for v in operands)
    return function(*map(_truth_as_number, operands))


def _truth_as_number(value: Operand) -> Operand:
    return value.astype(float) if getattr(value, "dtype", None) == np.bool_ else value
