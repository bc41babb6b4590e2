"""A user's own criterion or structure must not be able to spoil a result quietly."""

import pickle

import pytest

import modelsel_sm as ms
from tests.helpers import noise

FRAME = noise(40, 4)


class Akaike:
    name = "own"
    needs = ("likelihood",)
    is_likelihood = True

    def score(self, path):
        return ms.Scores(-2 * path.log_likelihood + 2 * path.complexity)

    def log_weights(self, path, values):
        return -values / 2


class RelativeWeights(Akaike):
    def log_weights(self, path, values):
        return -(values - values.min()) / 2


class RelativeScores(Akaike):
    def score(self, path):
        values = super().score(path).values
        return ms.Scores(values - values.min())


def subsets(criterion):
    return ms.select("y ~ .", FRAME, ms.BestSubset(), criteria=criterion)


def test_own_weights_cover_every_subset():
    own = subsets(Akaike()).inclusion().probability
    assert own.tolist() == pytest.approx(subsets("aic").inclusion().probability)


def test_weights_relative_to_a_batch_are_refused():
    with pytest.raises(ValueError, match="must not depend on the others"):
        subsets(RelativeWeights()).inclusion()


@pytest.mark.parametrize(
    "search",
    [ms.Stepwise(criterion=RelativeScores()), ms.BestSubset(prune_by=RelativeScores())],
)
def test_scores_relative_to_a_batch_cannot_guide_a_search(search):
    with pytest.raises(ValueError, match="must not depend on the others"):
        ms.select("y ~ .", FRAME, search)


def test_a_need_that_unlisted_subsets_lack_names_the_remedy():
    class Predicting(Akaike):
        needs = ("likelihood", "predict")

    with pytest.raises(ValueError, match="listed_only=True"):
        subsets(Predicting()).inclusion()


def test_a_criterion_cannot_change_what_the_others_read():
    class Careless(ms.Criterion):
        name = "careless"

        def score(self, path):
            path.empirical_risk[:] += path.complexity

    with pytest.raises(ValueError, match="read-only"):
        subsets(Careless())


class Means(ms.Path):
    def predict(self, rows):
        return [[self.sample.y.mean() * key for key in self.keys]] * len(rows)

    def on(self, sample):
        return Means(sample, self.keys, self.keys)

    @property
    def empirical_risk(self):
        return self.complexity


class Shrunken:
    def __init__(self, keys):
        self.keys = keys

    def fit(self, sample):
        return Means(sample, self.keys, self.keys)


def test_a_structure_changed_before_saving_is_refused():
    structure = Shrunken([0.5, 1])
    sel = ms.select("y ~ .", FRAME, structure, criteria="fpe")
    structure.keys = [2, 3]
    with pytest.raises(ValueError, match="no longer gives the candidates"):
        pickle.loads(pickle.dumps(sel)).best()
