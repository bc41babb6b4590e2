"""The keys that saved files hold. To change one, add a format and a migration."""

import numpy as np
import pandas as pd
import pytest

from modelsel_sm.bases.patsy_internals import transform_class_of
from modelsel_sm.bases.polynomials import Recurrence
from modelsel_sm.bases.transforms import Transform
from modelsel_sm.design.build import build_designs
from modelsel_sm.design.design import Design
from modelsel_sm.formulas.functions import FORMULA_NAMES
from modelsel_sm.formulas.syntax import Variable

DATA = pd.DataFrame({"y": np.arange(12.0) % 5, "x": range(12), "g": list("abc") * 4})
KEYS = {
    "poly(x, 2)": "ranges recurrences leading powers",
    "trig(x, 2)": "harmonics period has_fixed_span domain",
    "bs(x, 4)": "degree skip knots",
    "ns(x, 3)": "skip knots straight",
    "cut(x, 3)": "has_fixed_span labels edges right",
    "scale(x)": "mean spread",
    "standardize(x)": "mean spread",
    "relevel(g, 'b')": "levels",
}


def design_of(term):
    return build_designs([f"y ~ {term}"], DATA, {})[0]


@pytest.mark.parametrize("term", KEYS)
def test_a_transform_is_saved_and_restored_under_fixed_keys(term):
    design = design_of(term)
    state = design.state()
    (learned,) = state["readers"][0]["memory"].values()
    assert set(learned) == set(KEYS[term].split())
    loaded = Design.from_state(state)
    np.testing.assert_allclose(loaded.matrix(loaded.read(DATA)), design.matrix())


def test_every_transform_of_ours_has_its_keys_pinned():
    classes = {name: transform_class_of(f) for name, f in FORMULA_NAMES.items()}
    ours = {name for name, c in classes.items() if c and issubclass(c, Transform)}
    assert ours == {term.partition("(")[0] for term in KEYS}


def test_readers_and_designs_have_fixed_keys():
    state = design_of("x").state()
    assert " ".join(state) == (
        "response terms intercept offsets readers scope columns known index dropped "
        "y weights classes trials indicators"
    )
    assert " ".join(state["readers"][0]) == (
        "factor kinds memory width levels contrasts has_fixed_span is_row_by_row "
        "shares edition integers"
    )


def test_what_is_saved_by_position_keeps_its_order():
    assert Variable._fields == ("code", "label", "name", "column")
    assert " ".join(Recurrence._fields) == (
        "centre scale first through_origin a b pinned_at pinned correction"
    )
    (learned,) = design_of("poly(x, 2)").state()["readers"][0]["memory"].values()
    assert type(learned["recurrences"][0]) is tuple
