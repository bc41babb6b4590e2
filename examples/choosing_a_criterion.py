"""Run the simulations behind "Choosing a criterion", and write its tables and pictures.

Usage: python examples/choosing_a_criterion.py [--runs 300] [--out docs/generated]
"""

import argparse
import itertools
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

import modelsel_sm as ms

# None of these targets was used to tune the weights of average("dee").
TARGETS = {
    "line": lambda x: x,
    "cubic": lambda x: (x - 0.1) * (x - 0.5) * (x - 0.8),
    "square root": np.sqrt,
    "logarithm": lambda x: np.log(x + 0.05),
    "sigmoid": lambda x: expit(14 * (x - 0.6)),
    "kink": lambda x: np.abs(x - 0.3),
    "bump": lambda x: np.exp(-(((x - 0.35) / 0.15) ** 2)),
    "two bumps": lambda x: (
        np.exp(-80 * (x - 0.25) ** 2) + 0.6 * np.exp(-40 * (x - 0.75) ** 2)
    ),
    "damped wave": lambda x: np.exp(-2 * x) * np.cos(9 * x),
    "chirp": lambda x: np.sin(10 * x**2),
}
BASES = {
    "polynomials": ms.Polynomial,
    "cosines": partial(ms.Trigonometric, domain=(0, 1)),
}
RANGES = {"default": None, "up to 15": 15}
CLASSIC = ["aic_fixed", "bic_fixed", "vc_bound"]
AVERAGES = ["aic", "bic", "neg_log_evidence", "vc_bound", "loo", "dee"]
MOST_GAIN = 10


def write_table(table, path):
    rows = [
        table.columns,
        ["---"] + ["--:"] * (table.shape[1] - 1),
        *table.astype(str).to_numpy(),
    ]
    path.write_text(
        "".join(f"| {' | '.join(row)} |\n" for row in rows), encoding="utf-8"
    )


def gains(study):
    """How many times smaller each rule's excess risk is than the best classic's."""
    risks = study.table.pivot(index="run", columns="criterion", values="risk")
    oracle, marks = risks.pop("oracle"), {"median": 0.5, "95%": 0.95}
    excess = {name: risks.quantile(q) - oracle.quantile(q) for name, q in marks.items()}
    excess |= {
        f"{name}, paired": risks.sub(oracle, axis=0).quantile(q)
        for name, q in marks.items()
    }
    # An average can beat the oracle, and a criterion can tie it, so ratios need a cap.
    excess = pd.DataFrame(excess).clip(lower=1e-12)
    ratios = (excess.loc[CLASSIC].min() / excess).clip(1 / MOST_GAIN, MOST_GAIN)
    return ratios.assign(risk=risks[CLASSIC].median().min() / risks.median())


def small_samples(runs, out):
    results = {}
    for number, key in enumerate(
        itertools.product(RANGES, TARGETS, BASES, (20, 40, 80), (2, 5))
    ):
        reach, name, basis, nobs, signal = key
        target = TARGETS[name]
        sigma = target(np.linspace(0, 1, 1001)).std() / signal
        problem = ms.Problem(
            lambda x, f=target: f(x[:, 0]), bounds=[(0, 1)], nobs=nobs, sigma=sigma
        )
        structure, criteria = BASES[basis]("x", RANGES[reach]), [*CLASSIC, "loo", "dee"]
        study = ms.simulate(
            problem,
            structure,
            criteria=criteria,
            average=AVERAGES,
            runs=runs,
            rng=number,
            n_jobs=-1,
        )
        results[key] = gains(study)
    logs = np.log(
        pd.concat(results, names=["range", "target", "basis", "nobs", "signal", "rule"])
    )

    def summarised(logs, by):
        table = np.exp(logs.groupby(by, sort=False).mean()).map("{:.2f}".format)
        lost = (
            (logs["risk"] < 0).groupby(by, sort=False).agg(["sum", "size"]).astype(str)
        )
        return table.assign(lost=lost["sum"] + " of " + lost["size"])

    by_rule = summarised(logs, "rule").sort_values("median")
    write_table(by_rule.rename(index="`{}`".format).reset_index(), out / "rules.md")
    chosen = logs.xs("average(dee)", level="rule")
    parts = pd.concat([summarised(chosen, by) for by in ("range", "basis", "target")])
    write_table(parts.reset_index(names="problems"), out / "problems.md")


def against_oracle(study):
    medians = study.summary().set_index("criterion").q50
    return medians.drop("oracle") / medians["oracle"]


def large_samples(runs, out):
    ratios = {}
    for nobs in (30, 100, 1000, 10_000, 100_000):
        problem = ms.Problem(
            lambda x: 1 / (1 + 25 * x[:, 0] ** 2),
            bounds=[(-1, 1)],
            nobs=nobs,
            sigma=0.2,
        )
        study = ms.simulate(
            problem, ms.Polynomial(), criteria=[*CLASSIC, "loo"], runs=runs // 3
        )
        ratios[f"{nobs:,}"] = against_oracle(study)
    table = pd.DataFrame(ratios).T.map("{:.1f}".format).rename(columns="`{}`".format)
    write_table(table.reset_index(names="n"), out / "large.md")


def wide_search(runs, out):
    problem = ms.Problem(
        lambda x: x[:, :3].sum(axis=1),
        inputs=lambda rng, n: rng.standard_normal((n, 100)),
        nobs=60,
        sigma=1.0,
    )
    criteria = ["aic", "bic", "ebic", *CLASSIC, "cv"]
    study = ms.simulate(
        problem, ms.Stepwise("forward"), criteria=criteria, sigma="true", runs=runs // 3
    )
    study.title = "Forward search: 3 real predictors among 100, n = 60"
    study.plot().figure.savefig(out / "wide.png", dpi=90)
    plt.close("all")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument(
        "--out", type=Path, default=Path(__file__).parents[1] / "docs/generated"
    )
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for experiment in (small_samples, large_samples, wide_search):
        experiment(options.runs, options.out)
