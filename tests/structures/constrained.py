"""Constraints by their definitions, and random ones to try a search under."""

import itertools

import numpy as np
import patsy
from scipy.linalg import orth, subspace_angles


def contained(term, terms):
    return {other for other in terms if set(other.split(":")) < set(term.split(":"))}


def correlated_pairs(frame, terms, limit, weights=None):
    """Return the first canonical correlations above a limit, by SciPy's angles."""
    root = np.sqrt(np.ones(len(frame)) if weights is None else weights)[:, None]

    def columns(term):
        return np.asarray(patsy.dmatrix(f"0 + {term}", frame)) * root

    blocks = {term: columns(term) for term in terms}
    bases = {}
    for term, block in blocks.items():
        lower = orth(np.hstack([root, *map(blocks.get, contained(term, terms))]), 1e-11)
        left, sizes, _ = np.linalg.svd(block - lower @ (lower.T @ block), False)
        bases[term] = left[:, sizes > 1e-9]
    values = {
        (a, b): np.cos(subspace_angles(bases[a], bases[b]).min())
        for a, b in itertools.combinations(terms, 2)
        if bases[a].size and bases[b].size
    }
    return {pair: value for pair, value in values.items() if value > limit + 1e-9}


def needs_of(terms, requires, hierarchy):
    needs = {
        term: {*requires.get(term, ()), *contained(term, terms if hierarchy else ())}
        for term in terms
    }
    for _, term in itertools.product(terms, terms):
        needs[term] = needs[term].union(*map(needs.get, needs[term]))
    return needs


def rule_of(frame, terms, options, weights=None):
    """Return a test of whether some terms keep to the options of ``BestSubset``."""
    needs = needs_of(terms, options.get("requires", {}), options.get("hierarchy", True))
    apart = list(options.get("exclude", []))
    if limit := options.get("max_correlation"):
        pairs = correlated_pairs(frame, terms, limit, weights)
        apart += [(a, b) for a, b in pairs if a not in needs[b] and b not in needs[a]]

    def is_admissible(subset):
        own = set(subset)
        return (
            own >= set(options.get("include", ()))
            and len(own) <= options.get("max_terms", len(terms))
            and all(needs[term] <= own for term in own)
            and not any(a in own and b in own for a, b in apart)
        )

    return is_admissible


def admissible_subsets(terms, is_admissible):
    counts = range(len(terms) + 1)
    subsets = (own for count in counts for own in itertools.combinations(terms, count))
    return list(filter(is_admissible, subsets))


def random_constraints(terms, rng, hierarchy=True):
    """Draw options that do not contradict themselves."""
    # A term needs only earlier ones, and its margins are earlier, so none is circular.
    order = sorted(rng.permutation(terms).tolist(), key=lambda term: term.count(":"))
    pairs = rng.permutation(list(itertools.combinations(order, 2))).tolist()
    requires = {}
    for earlier, later in pairs[: rng.integers(3)]:
        requires.setdefault(later, []).append(earlier)
    needs = needs_of(terms, requires, hierarchy)
    unrelated = [(a, b) for a, b in pairs if a not in needs[b]]
    options = {
        "hierarchy": hierarchy,
        "requires": requires,
        "exclude": unrelated[: rng.integers(5)],
        "max_correlation": [None, None, 0.43, 0.83][rng.integers(4)],
        "max_terms": [99, 99, 2, 3][rng.integers(4)],
    }
    if rng.random() < 0.25 and not needs[order[0]]:
        options["include"] = order[:1]
    return options
