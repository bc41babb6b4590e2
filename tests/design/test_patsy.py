"""What we rely on in patsy beyond its manual. A failure means that patsy changed."""

import numpy as np
import patsy
import patsy.builtins
import pytest

from modelsel_sm.bases import patsy_internals
from modelsel_sm.bases.transforms import new_transform
from modelsel_sm.formulas.functions import FORMULA_NAMES

X = np.linspace(0, 1, 12)
CUBIC = {"_name", "_cyclic", "_all_knots", "_constraints"}


@pytest.mark.parametrize(
    ("name", "args", "attributes"),
    [
        ("center", (), {"_sum", "_count"}),
        ("standardize", (), {"current_n", "current_mean", "current_M2"}),
        ("bs", (4,), {"_degree", "_all_knots"}),
        ("cr", (4,), CUBIC),
        ("cc", (4,), CUBIC),
        ("te", (X,), {"_constraints"}),
    ],
)
def test_transforms_keep_the_attributes_that_files_hold(name, args, attributes):
    transform = new_transform(patsy_internals.transform_class_of(getattr(patsy, name)))
    transform.memorize_chunk(X, *args)
    transform.memorize_finish()
    assert set(transform.state()) == attributes, "Saved models need a migration."


def test_there_are_no_other_built_in_transforms():
    built_in = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}
    found = {n for n, f in built_in.items() if patsy_internals.transform_class_of(f)}
    assert found == {"center", "standardize", "scale", "bs", "cr", "cc", "te"}


@pytest.mark.parametrize("name", ["cr", "cc", "te"])
def test_our_splines_extend_the_classes_that_patsy_uses(name):
    ours = patsy_internals.transform_class_of(FORMULA_NAMES[name])
    assert issubclass(ours, patsy_internals.transform_class_of(getattr(patsy, name)))


def test_unmarked_transforms_are_refused(monkeypatch):
    monkeypatch.delattr(patsy.center, "__patsy_stateful_transform__")
    with pytest.raises(ImportError, match="marks its stateful transforms"):
        patsy_internals.check_transforms_are_marked()


def test_c_returns_its_arguments_in_a_box():
    box = patsy.builtins.C(["a"], patsy.Sum, ["a", "b"])
    assert isinstance(box, patsy_internals.DeclaredFactor)
    assert vars(box) == {"data": ["a"], "contrast": patsy.Sum, "levels": ["a", "b"]}


def test_code_is_spaced_as_in_column_names():
    assert patsy_internals.spaced("f( x+1,k = 2 )") == "f(x + 1, k=2)"


def test_a_contrast_has_a_reduced_and_a_full_coding():
    reduced = patsy_internals.contrast_matrix(patsy.Sum, ["a", "b"], is_full=False)
    full = patsy_internals.contrast_matrix(patsy.Sum, ["a", "b"], is_full=True)
    assert reduced.matrix.tolist() == [[1], [-1]]
    assert full.column_suffixes == ["[mean]", "[S.a]"]


def test_the_callers_names_are_captured():
    environment = patsy.EvalEnvironment([{"shift": 2, "unused": 3}])
    matrix = patsy.dmatrix("I(x + shift)", {"x": X}, environment)
    (info,) = matrix.design_info.factor_infos.values()
    assert patsy_internals.captured_names(info) == {"shift": 2}


def test_a_design_info_is_rebuilt_from_its_three_parts():
    info = patsy.dmatrix("g", {"g": list("abc")}).design_info
    again = patsy.DesignInfo(info.column_names, info.factor_infos, info.term_codings)
    assert again.slice("g") == slice(1, 3)
    (subterm,) = again.term_codings[again.terms[1]]
    (variable,) = subterm.factors
    assert subterm.contrast_matrices[variable].column_suffixes == ["[T.b]", "[T.c]"]
    assert again.factor_infos[variable].categories == ("a", "b", "c")


def test_codings_drop_a_level_only_where_it_is_spanned():
    terms = [["a"], ["b"], ["a", "b"], ["a", "c"]]
    assert list(patsy_internals.pick_codings(terms)) == [
        [{"a": True}],
        [{"b": False}],
        [{"a": False, "b": False}],
        [{"a": True, "c": False}],
    ]
