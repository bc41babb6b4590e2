"""Everything that this package uses of patsy's and that patsy does not document.

Any release of patsy may change these, so they are kept together, and none has a
fallback: a change must be an error, and never a wrong design matrix. Each has a test
in ``tests/design/test_patsy.py``.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from types import SimpleNamespace

import patsy
import patsy.builtins
from patsy.categorical import _CategoricalBox
from patsy.contrasts import code_contrast_matrix
from patsy.eval import ast_names
from patsy.mgcv_cubic_splines import CC, CR, TE
from patsy.redundancy import pick_contrasts_for_term

# The classes behind cr(), cc() and te().
CubicRegressionSpline = CR
CyclicCubicSpline = CC
TensorSmooth = TE

DeclaredFactor = _CategoricalBox
"""What ``C()`` returns. It has ``data``, ``levels`` and ``contrast``."""

_TRANSFORM_MARK = "__patsy_stateful_transform__"


def check_transforms_are_marked() -> None:
    """Refuse a patsy whose transforms would pass for plain functions.

    They would then learn again from new data, and predict wrongly with no error.
    """
    if transform_class_of(patsy.center) is None:
        raise ImportError(
            f"patsy {patsy.__version__} marks its stateful transforms in a way that "
            "modelsel_sm does not know. Upgrade modelsel_sm, or install patsy 1.0."
        )


def transform_class_of(function: object) -> type | None:
    """Return the class behind a stateful transform, or None for anything else."""
    return getattr(function, _TRANSFORM_MARK, None)


def spaced(code: str) -> str:
    """Space Python code as patsy does in the names of columns."""
    return patsy.EvalFactor(code).code


def contrast_matrix(
    contrast: object, levels: Sequence[Hashable], *, is_full: bool
) -> patsy.ContrastMatrix:
    """Code levels by a contrast, in any of the forms that ``C()`` takes."""
    return code_contrast_matrix(is_full, levels, contrast)


def pick_codings(terms: Iterable[Sequence[str]]) -> Iterator[list[dict[str, bool]]]:
    """Code terms of factors alone, shortest first, so that no column is redundant.

    For each term, yield its products: which factors each has, and which of those keep
    every level.

    >>> list(pick_codings([[], ["a"], ["a", "b"]]))[1:] == [
    ...     [{"a": False}],
    ...     [{"a": True, "b": False}],
    ... ]
    True
    """
    spanned: set[object] = set()
    for factors in terms:
        yield pick_contrasts_for_term(SimpleNamespace(factors=factors), (), spanned)


def captured_names(info: patsy.FactorInfo) -> dict[str, object]:
    """Return the caller's objects that patsy kept for one variable of a formula."""
    namespace = info.state["eval_env"].namespace
    return {
        name: namespace[name]
        for name in ast_names(info.factor.name())
        if name in namespace
        and namespace[name] is not getattr(patsy.builtins, name, None)
    }


check_transforms_are_marked()
