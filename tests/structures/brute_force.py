"""Every subset by SVD, and awkward problems to try a search on."""

import itertools

import numpy as np
import pandas as pd
import patsy

from tests.helpers import noise


def fit_by_svd(matrix, y):
    lengths = np.linalg.norm(matrix, axis=0)
    u, s, _ = np.linalg.svd(
        matrix[:, lengths > 0] / lengths[lengths > 0], full_matrices=False
    )
    u = u[:, s > 1e-12]
    return u.shape[1], np.sum((y - u @ (u.T @ y)) ** 2)


def brute_force(
    frame, terms, intercept, hierarchy=True, max_terms=99, include=(), weights=1
):
    """Return each admissible subset's rank and RSS, with terms fully coded by patsy."""
    root = np.sqrt(np.broadcast_to(weights, len(frame)))[:, None]
    blocks = {
        term: np.asarray(patsy.dmatrix(f"0 + {term}", frame)) * root for term in terms
    }
    fits = {}
    for count in range(min(len(terms), max_terms) + 1):
        for subset in itertools.combinations(terms, count):
            needed = {
                u
                for t in subset
                for u in terms
                if set(u.split(":")) < set(t.split(":"))
            }
            if set(include) <= set(subset) and (not hierarchy or needed <= set(subset)):
                matrix = np.hstack(
                    [root * intercept, *(blocks[term] for term in subset)]
                )
                fits[subset] = fit_by_svd(matrix, frame.y.to_numpy() * root[:, 0])
    return fits


def best_by_rank(fits, nobs):
    table = pd.DataFrame(fits.values(), columns=["rank", "rss"])
    return table[table["rank"] < nobs].groupby("rank").rss.min()


def messy_problem(seed):
    rng = np.random.default_rng(seed)
    nobs = int(rng.choice([7, 12, 40]))
    frame = noise(nobs, 5, seed)
    frame["g"], frame["h"] = (
        rng.permutation(np.resize(list("abc"), nobs)),
        rng.permutation(np.resize(list("uv"), nobs)),
    )
    frame["k"] = rng.permutation(np.resize(list("pqrs"), nobs))
    frame = frame.assign(
        twin=2 * frame.x0,
        total=frame.x0 + frame.x1,
        flat=3.0,
        ga=(frame.g == "a") * 1.0,
    )
    frame["nested"] = np.where(frame.k < "r", "low", "high")
    pool = [
        "x0",
        "x1",
        "x2",
        "x3",
        "g",
        "h",
        "k",
        "twin",
        "total",
        "flat",
        "ga",
        "nested",
    ]
    terms = list(rng.permutation(pool)[: rng.integers(2, 8)])
    pairs = [f"{a}:{b}" for a, b in itertools.combinations(terms, 2)]
    terms += list(rng.permutation(pairs)[: rng.integers(0, 3)])
    if rng.random() < 0.2:
        del terms[0]
    frame["y"] += rng.choice([0, 3, 1e6]) * (frame.x0 + (frame.g == "b") - frame.x2)
    return frame, [str(term) for term in terms], rng
