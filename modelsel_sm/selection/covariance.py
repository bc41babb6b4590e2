"""Give a winner one of statsmodels' robust covariances, with groups named by column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from modelsel_sm.core.candidates import Model
from modelsel_sm.data.columns import Table
from modelsel_sm.models import compat
from modelsel_sm.models.alignment import PER_ROW
from modelsel_sm.models.results import ExtendedResults, with_covariance
from modelsel_sm.selection.origin import Origin
from modelsel_sm.support.checks import check_option, listing, warn

_LAGS = ("maxlags", "kernel", "weights_func", "use_correction", "df_correction")
_OPTIONS = {
    "nonrobust": (),
    "fixed scale": ("scale",),
    **dict.fromkeys(["HC0", "HC1", "HC2", "HC3"], ()),
    "HAC": _LAGS,
    "cluster": ("groups", "use_correction", "df_correction"),
    "hac-groupsum": ("time", *_LAGS),
    "hac-panel": ("groups", "time", *_LAGS),
}
"""What statsmodels reads for each kind. It would ignore anything else in silence."""
_CORRECTED = ("HC1", "HC2", "HC3")
_BY_LEVERAGE = ("HC2", "HC3")
_NEEDED = {
    "HAC": ["maxlags"],
    "cluster": ["groups"],
    "hac-groupsum": ["time", "maxlags"],
    "hac-panel": ["maxlags"],
}


def under_covariance(model: Model, options: Mapping[str, Any], origin: Origin) -> Model:
    cov_kwds = dict(options)
    cov_type = cov_kwds.pop("cov_type", "nonrobust")
    use_t = cov_kwds.pop("use_t", None)
    cov_kwds |= cov_kwds.pop("cov_kwds", None) or {}
    _check(cov_type, cov_kwds)
    if not isinstance(compat.unwrapped(model), ExtendedResults):
        raise ValueError(
            "cov_type is for least squares and GLMs, and this winner is a "
            f"{type(model).__name__}. Leave it out. For a Lasso, give it to inference."
        )
    if cov_type in _CORRECTED and model.model.distribution is not None:
        warn(f"statsmodels has no {cov_type} for a GLM, so this is HC0.")
        cov_type = "HC0"
    elif cov_type in _BY_LEVERAGE:
        _check_leverage(model, cov_type)
    for name in cov_kwds.keys() & PER_ROW:
        cov_kwds[name] = _by_name(cov_kwds[name], name, origin)
    return with_covariance(model, cov_type=cov_type, cov_kwds=cov_kwds, use_t=use_t)


def _check(cov_type: str, cov_kwds: Mapping[str, Any]) -> None:
    check_option("cov_type", cov_type, _OPTIONS)
    if unused := [name for name in cov_kwds if name not in _OPTIONS[cov_type]]:
        takers = [kind for kind, known in _OPTIONS.items() if unused[0] in known]
        remedy = f"It is for {listing(takers)}." if takers else "Leave it out."
        raise ValueError(
            f"{unused[0]}= has no effect under cov_type={cov_type!r}. {remedy}"
        )
    if lacking := [name for name in _NEEDED.get(cov_type, ()) if name not in cov_kwds]:
        raise ValueError(f"cov_type={cov_type!r} needs {lacking[0]}=.")


def _check_leverage(model: Model, cov_type: str) -> None:
    """Refuse to divide a residual of 0 by 1 − h = 0."""
    orthonormal = model.model.wexog @ model.model.reduction.inverse
    is_alone = np.square(orthonormal).sum(axis=1) > 1 - 1e-8
    if is_alone.any():
        raise ValueError(
            f"cov_type={cov_type!r} is undefined, since a coefficient rests on "
            f"{model.model.design.rows.name(is_alone)} alone, as for a level with one "
            "row. Merge rare levels, or use 'HC1'."
        )


def _by_name(given: Any, option: str, origin: Origin) -> Any:
    """Look up a column, or each of two. Values that were given are left as they are."""
    is_pair = isinstance(given, list | tuple) and len(given) <= 2
    if is_pair:
        return [_by_name(one, option, origin) for one in given]
    if not isinstance(given, str):
        return given
    if origin.data is not None:
        return Table(origin.data).column(given)
    for design in [origin.sample.design, *(member.design for member in origin.members)]:
        if given in design.kinds:
            return pd.Series(design.rows.columns[given], design.rows.index)
    raise ValueError(
        f"{option}={given!r} names a column that this selection lacks, since it was "
        f"loaded or made from fits. Pass the column itself, as data[{given!r}]."
    )
