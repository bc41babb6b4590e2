"""What follows a choice must not depend on how the same model or data were written."""

import pickle

import pytest

import modelsel_sm as ms
from tests.datasets import load
from tests.helpers import close, values

BIRTHS = load("MASS", "birthwt").assign(
    race=lambda d: d.race.map(dict(enumerate("-wbo")))
)


def test_a_term_is_one_term_however_it_is_spelt():
    formulas = ["bwt ~ lwt * smoke + race", "bwt ~ smoke * lwt + C(race) + age"]
    sel = ms.compare(formulas, BIRTHS, criteria="aic")
    inclusion = sel.inclusion().set_index("term").probability
    shared = inclusion.drop("age")
    assert set(shared.index) == {"lwt", "smoke", "lwt:smoke", "race"}
    assert values(shared) == close([1] * 4)
    stability = sel.stability(resamples=20)
    assert 0 < stability.models.frequency[0] < 1
    for table, count in (stability.terms, 4), (stability.params, 6):
        assert table.frequency[table.term != "age"].tolist() == [1] * count


def test_a_number_is_not_its_factor():
    sel = ms.compare(["bwt ~ ftv", "bwt ~ C(ftv)"], BIRTHS, criteria="aic")
    assert sel.inclusion().term.tolist() == ["ftv", "C(ftv)"]


def test_stability_does_not_pool_coefficients_that_differ_in_meaning():
    formulas = ["bwt ~ race * lwt", "bwt ~ race / lwt + age"]
    stability = ms.compare(formulas, BIRTHS, criteria="aic").stability(resamples=20)
    with pytest.raises(ValueError, match="coded in two ways"):
        _ = stability.params


def test_a_default_poisson_average_is_as_wide_as_the_quasi_familys():
    quine = load("MASS", "quine")
    poisson, quasi = (
        ms.select(
            "Days ~ Eth + Sex + Lrn", quine, ms.BestSubset(), family=name
        ).average()
        for name in ("poisson", "quasipoisson")
    )
    assert values(poisson.bse) == close(quasi.bse, rel=1e-4)
    assert values(pickle.loads(pickle.dumps(poisson)).bse) == close(poisson.bse)
    errors = [own.get_prediction(quine[:3]).se_mean for own in (poisson, quasi)]
    assert errors[0] == close(errors[1], rel=1e-4)
    assert "overdispersion" in str(poisson.summary())


def test_a_frequency_table_is_not_resampled_by_its_rows():
    table = BIRTHS.groupby(["race", "smoke", "low"]).size().reset_index(name="n")
    call = ("low ~ race + smoke", table, ms.BestSubset())
    options = {"weights": "n", "family": "binomial"}
    with pytest.raises(ValueError, match="frequency table"):
        ms.assess(*call, **options)
    with pytest.raises(ValueError, match="frequency table"):
        ms.select(*call, **options).stability()


def test_held_out_predictions_are_in_the_datas_order():
    frame = BIRTHS.set_axis(BIRTHS.index // 2)
    predictions = ms.assess("bwt ~ lwt", frame, ms.AsWritten()).predictions
    assert predictions.observed.tolist() == frame.bwt.tolist()


def test_separated_resamples_count_and_are_reported():
    cars = load("datasets", "mtcars")
    options = {"family": "binomial", "cv": ms.Bootstrap(30)}
    with pytest.warns(UserWarning, match="separates the classes"):
        study = ms.assess("am ~ wt + hp", cars, ms.AsWritten(), **options)
    assert study.metrics().resamples.tolist() == [30] * 4
