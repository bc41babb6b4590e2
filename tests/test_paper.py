import numpy as np
import pytest

import modelsel_sm as ms
from tests.helpers import close, values

# Median risks of AIC, BIC, SRM and the oracle in 4,000 runs of a separate NumPy
# implementation.
MEDIANS = {
    "1a": [0.02684, 0.02053, 0.02178, 0.01511],
    "1b": [0.005288, 0.005342, 0.005369, 0.003763],
    "2a": [0.01798, 0.01585, 0.01772, 0.01125],
    "2b": [0.01135, 0.009069, 0.00888, 0.006489],
    "3a": [0.02959, 0.02974, 0.03041, 0.02569],
    "3b": [0.02071, 0.0177, 0.01889, 0.01414],
    "4": [0.03005, 0.03323, 0.03901, 0.02569],
    "5a": [0.0322, 0.02793, 0.0295, 0.02464],
    "5b": [0.07424, 0.05159, 0.05986, 0.04303],
    "6a": [0.227, 0.227, 0.1879, 0.1767],
    "6b": [0.2447, 0.2398, 0.1938, 0.1812],
    "8a": [0.1038, 0.1038, 0.09803, 0.09619],
    "8b": [0.1108, 0.1093, 0.1097, 0.1013],
    "10": [0.006878, 0.005772, 0.005662, 0.004987],
}


@pytest.mark.parametrize("name", MEDIANS)
def test_median_risks_match_an_independent_implementation(name):
    assert values(ms.paper.figure(name, runs=500).summary().q50) == close(
        MEDIANS[name], 0.15
    )


@pytest.mark.parametrize("name", ["7", "9"])
def test_one_sample_has_its_true_risk(name):
    sel = ms.paper.figure(name)
    assert sel.sigma**2 == pytest.approx(0.001)
    assert sel.table.risk[0] == pytest.approx(
        0.25, abs=0.03
    )  # a constant, against a balanced step
    assert "true risk" in [
        text.get_text() for text in sel.plot().get_legend().get_texts()
    ]


def test_the_piecewise_target_jumps_once():
    y = ms.paper.piecewise_polynomial(np.linspace(0, 1, 10_001)[:, None])
    assert np.flatnonzero(np.abs(np.diff(y)) > 0.01).tolist() == [5000]


@pytest.mark.parametrize("method", ["knn", "subset"])
def test_the_elements_reports_risk_within_the_range(method):
    table = ms.paper.elements(method, runs=10).table
    assert table.risk.between(0, 100).all()
    assert table.risk.max() > 0


def test_printed_text_is_ascii(d):
    problem = ms.paper.FIGURES["1a"].problem
    selection = ms.select("y ~ x + z", d, [ms.KNN(), ms.Ridge(), ms.Stepwise()])
    printed = [
        ms.paper.FIGURES,
        ms.paper.figure("1a", runs=2),
        ms.paper.figure("7"),
        ms.paper.elements("knn", runs=2),
        ms.bias_variance(problem, ms.Polynomial(), runs=2),
        ms.learning_curve("y ~ x", d),
        selection.summary(),
        selection.average(),
    ]
    assert [text for text in map(str, printed) if not text.isascii()] == []
