"""Wide frames, whose columns are cleaned and copied in blocks."""

import itertools

import numpy as np
import pandas as pd
import patsy
import pytest

from modelsel_sm.design.build import build_designs

DTYPES = ["float64", "float32", "int64", "uint8", "bool", "object"]


def mixed(rows=40, each=4):
    """Return a frame whose dtypes alternate, so that no block is one unbroken run."""
    rng = np.random.default_rng(0)
    columns = {"y": rng.standard_normal(rows)}
    for j, dtype in itertools.product(range(each), DTYPES):
        values = rng.uniform(0, 9, rows)
        if dtype == "bool":
            values = values > 4
        if dtype == "object":
            values = rng.choice(list("abc"), rows)
        columns[f"{dtype}_{j}"] = values.astype(dtype)
    return pd.DataFrame(columns)


def design_of(formula, frame):
    return build_designs([formula], frame, {})[0]


def spelled(frame):
    return " + ".join(frame.columns.drop("y"))


@pytest.mark.parametrize(
    "more",
    ["", "- 1", "+ bool_0:float64_1 + int64_0:uint8_1:float64_0", "+ bool_1:object_0"],
)
def test_names_and_values_are_patsys(more):
    frame = mixed()
    expected = patsy.dmatrix(f"{spelled(frame)} {more}", frame)
    positions = np.array([7, 3, 3, 20])
    for formula in (f"y ~ . {more}", f"y ~ {spelled(frame)} {more}"):
        design = design_of(formula, frame)
        assert design.layout.names == expected.design_info.column_names
        np.testing.assert_allclose(design.matrix(), expected)
        np.testing.assert_allclose(design.take(positions).matrix(), expected[positions])
        block = design.rows.take(slice(5, 9))
        np.testing.assert_allclose(design.matrix(block), expected[5:9])
        backwards = design.read(frame.iloc[:, ::-1])
        np.testing.assert_allclose(design.matrix(backwards), expected)


@pytest.mark.parametrize("seed", range(40))
def test_any_terms_are_coded_as_patsy_codes_them(seed):
    rng = np.random.default_rng(seed)
    frame = mixed(each=2)
    names = ["float64_0", "int64_0", "bool_0", "object_0", "C(object_1, Sum)"]
    terms = [
        ":".join(rng.permutation(names)[: rng.integers(1, 5)])
        for _ in range(rng.integers(1, 8))
    ]
    text = " + ".join([str(seed % 2), *terms])
    expected = patsy.dmatrix(text, frame)
    design = design_of(f"y ~ {text}", frame)
    assert design.layout.names == expected.design_info.column_names
    np.testing.assert_allclose(design.matrix(), expected)


def test_equal_levels_keep_their_own_spellings():
    frame = pd.DataFrame({"y": [1.0, 2, 3, 4], "k": [0, 1, 0, 1]})
    design = design_of("y ~ C(k) + b", frame.assign(b=frame.y > 2))
    assert design.layout.names == ["Intercept", "C(k)[T.1]", "b[T.True]"]


def test_gaps_drop_training_rows_and_blank_new_ones():
    frame = mixed()
    frame.loc[3, "float64_2"] = np.nan
    frame.loc[8, "float32_0"] = np.nan
    design = design_of("y ~ .", frame)
    assert design.dropped.tolist() == [3, 8]
    np.testing.assert_allclose(design.matrix(), patsy.dmatrix(spelled(frame), frame))
    rows, columns = np.nonzero(np.isnan(design.matrix(design.read(frame))))
    assert rows.tolist() == [3, 8]
    assert [design.layout.names[j] for j in columns] == ["float64_2", "float32_0"]


def test_faults_are_blamed_on_their_column():
    frame = mixed()
    design = design_of("y ~ .", frame)
    infinite = frame.copy()
    infinite.loc[5, "float64_1"] = np.inf
    message = "float64_1 is infinite or undefined in row 5"
    with pytest.raises(ValueError, match=message):
        design_of("y ~ .", infinite)
    with pytest.raises(ValueError, match=message):
        design.matrix(design.read(infinite))
    with pytest.raises(ValueError, match=r"lost to 'float32_1' \(40\)"):
        design_of("y ~ .", frame.assign(float32_1=np.nan))
    with pytest.raises(ValueError, match="several columns named 'int64_0'"):
        design_of("y ~ .", pd.concat([frame, frame.int64_0], axis=1))
    with pytest.raises(ValueError, match="'bool_0' has the level 2"):
        design.matrix(design.read(frame.assign(bool_0=2)))


def test_an_infinity_in_a_dropped_row_is_no_fault():
    frame = mixed()
    frame.loc[5, ["float64_1", "float64_2"]] = [np.inf, np.nan]
    expected = patsy.dmatrix(spelled(frame), frame.drop(index=5))
    np.testing.assert_allclose(design_of("y ~ .", frame).matrix(), expected)


def test_a_factor_with_no_columns_still_refuses_a_new_level():
    frame = mixed().assign(g="a")
    design = design_of("y ~ g + .", frame.select_dtypes("number").assign(g="a"))
    with pytest.raises(ValueError, match="'g' has the level 'b'"):
        design.matrix(design.read(frame.assign(g="b")))


@pytest.mark.parametrize("order", "CF")
def test_changing_the_data_afterwards_changes_nothing(order):
    values = np.array(np.arange(60.0).reshape(5, 12), order=order)
    frame = pd.DataFrame(values, columns=[*"abcdefghijk", "y"], copy=False)
    design = design_of("y ~ 0 + .", frame)
    values[:] = 0
    assert design.matrix()[1].tolist() == list(range(12, 23))
    assert design.y.tolist() == [11, 23, 35, 47, 59]


def test_a_replaced_column_leaves_its_block_for_those_rows_alone():
    design = design_of("y ~ .", mixed())
    fold = design.take(np.arange(5))
    fold.rows.columns["float64_0"] = np.full(5, 7.0)
    column = design.layout.names.index("float64_0")
    assert fold.matrix()[:, column].tolist() == [7] * 5
    assert design.matrix()[:, column].tolist() == mixed().float64_0.tolist()
