import math

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import modelsel_sm as ms
from tests import datasets


@pytest.mark.parametrize(
    ("points", "inputs"),
    [(1, 1), (6, 1), (3, 2), (4, 2), (9, 2), (4, 3), (8, 3), (7, 5)],
)
def test_counts_equal_covers_formula(points, inputs):
    x = np.random.default_rng(points).normal(size=(points, inputs)) * np.logspace(
        -6, 6, inputs
    ) + np.logspace(-3, 9, inputs)
    cover = 2 * sum(math.comb(points - 1, i) for i in range(inputs + 1))
    assert (
        ms.vc.shattering_coefficient(x)
        == cover
        <= ms.vc.growth_bound(points, inputs + 1)
    )
    assert ms.vc.shatters(x) == (cover == 2**points)


def test_points_out_of_general_position():
    assert ms.vc.shattering_coefficient([(0, 0), (1, 1), (2, 2)]) == 6
    assert ms.vc.shattering_coefficient([(0, 0), (0, 0), (1, 0)]) == 4
    assert not ms.vc.shatters([(0, 0), (1, 1), (2, 2)])


def test_any_estimator_can_be_asked():
    square = [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert ms.vc.shatters(square, DecisionTreeClassifier())
    assert (
        ms.vc.shattering_coefficient(square, DecisionTreeClassifier(max_depth=1)) == 6
    )


def test_too_many_points_are_refused():
    with pytest.raises(ValueError, match="limit"):
        ms.vc.shattering_coefficient(np.random.default_rng(0).normal(size=(60, 6)))


@pytest.mark.parametrize("inputs", [5, 10, 20])
@pytest.mark.parametrize(
    "estimator",
    [LinearRegression(), LogisticRegression(C=1e4, max_iter=1000)],
    ids=repr,
)
def test_the_measured_dimension_of_a_linear_classifier(inputs, estimator):
    assert ms.vc.measure(estimator, inputs).vc_dim == pytest.approx(
        inputs + 1, rel=0.25
    )


def test_a_measurement_serves_as_a_candidates_dimension():
    stump = DecisionTreeClassifier(max_depth=1)
    measured = ms.vc.measure(stump, 2, repeats=4)
    structure = ms.Estimators({"stump": stump}, vc_dim={"stump": measured})
    table = ms.select(
        "type ~ glu + bmi",
        datasets.load("MASS", "Pima.tr"),
        structure,
        criteria="vc_bound",
    ).table
    assert table.vc_dim.item() == measured.vc_dim
    assert table.vc_bound.item() > table.empirical_risk.item()
    measured.plot().figure.canvas.draw()
