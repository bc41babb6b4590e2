"""Every family and link, awkward data for each, and an independent optimiser."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import optimize, special, stats

F, L = sm.families, sm.families.links

# For each link: statsmodels' object, the mean, and the open range of η.
LINKS = {
    "logit": (L.Logit(), special.expit, (-np.inf, np.inf)),
    "probit": (L.Probit(), special.ndtr, (-np.inf, np.inf)),
    "cauchit": (L.Cauchy(), stats.cauchy.cdf, (-np.inf, np.inf)),
    "cloglog": (L.CLogLog(), lambda eta: -np.expm1(-np.exp(eta)), (-np.inf, np.inf)),
    "loglog": (L.LogLog(), lambda eta: np.exp(-np.exp(-eta)), (-np.inf, np.inf)),
    "logc": (L.LogC(), lambda eta: -np.expm1(eta), (-np.inf, 0)),
    "log": (L.Log(), np.exp, (-np.inf, np.inf)),
    "identity": (L.Identity(), lambda eta: eta, (0, np.inf)),
    "sqrt": (L.Sqrt(), np.square, (0, np.inf)),
    "inverse": (L.InversePower(), lambda eta: 1 / eta, (0, np.inf)),
    "inverse squared": (L.InverseSquared(), lambda eta: eta**-0.5, (0, np.inf)),
    "nbinom": (
        L.NegativeBinomial(0.7),
        lambda eta: 1 / (0.7 * np.expm1(-eta)),
        (-np.inf, 0),
    ),
}

UNIT_DEVIANCES = {
    "binomial": lambda y, m: (
        2 * (special.rel_entr(y, m) + special.rel_entr(1 - y, 1 - m))
    ),
    "poisson": lambda y, m: 2 * special.kl_div(y, m),
    "nbinom": lambda y, m: (
        2 * (special.rel_entr(y, m) - special.rel_entr(y + 1 / 0.7, m + 1 / 0.7))
    ),
    "gamma": lambda y, m: 2 * (y / m - 1 - np.log(y / m)),
    "inverse gaussian": lambda y, m: (y / m - 1) ** 2 / y,
    "tweedie": lambda y, m: (
        4 * np.where(y > 0, (y**0.5 - m**0.5) ** 2 / m**0.5, m**0.5)
    ),
    "gaussian": lambda y, m: (y - m) ** 2,
}

MAKERS = {
    "binomial": F.Binomial,
    "poisson": F.Poisson,
    "nbinom": lambda link: F.NegativeBinomial(link, alpha=0.7),
    "gamma": F.Gamma,
    "inverse gaussian": F.InverseGaussian,
    "tweedie": lambda link: F.Tweedie(link, var_power=1.5),
    "gaussian": F.Gaussian,
}

# Under these the deviance has one minimum. Under the rest it may have several.
CONVEX = [
    *(
        ("binomial", link)
        for link in ("logit", "probit", "cloglog", "loglog", "logc", "log", "identity")
    ),
    *(("poisson", link) for link in ("log", "identity", "sqrt")),
    *(("nbinom", link) for link in ("log", "nbinom")),
    *(("gamma", link) for link in ("log", "inverse")),
    *(("inverse gaussian", link) for link in ("inverse squared", "inverse")),
    *(("tweedie", link) for link in ("log", "sqrt")),
]
NOT_CONVEX = [
    ("binomial", "cauchit"),
    *(("nbinom", link) for link in ("identity", "sqrt")),
    ("gamma", "identity"),
    *(("inverse gaussian", link) for link in ("log", "identity")),
    ("tweedie", "identity"),
    *(("gaussian", link) for link in ("log", "inverse")),
]
SHAPES = ("skewed", "outlying", "separated")


def family(kind, link):
    return MAKERS[kind](LINKS[link][0])


def awkward(kind, shape, seed, rows=60):
    """Return lognormal predictors, a factor with a rare level, weights and y."""
    rng = np.random.default_rng(seed)
    x, z = np.exp(rng.standard_normal((2, rows)))
    g = np.array(["rare"] * 3 + list(rng.choice(list("ab"), rows - 3)))
    mean = np.exp(1 - 0.6 * np.minimum(x, 5) + 0.5 * (g == "b"))
    w = rng.choice([1.0, 2.0, 5.0], rows) if seed % 2 else np.ones(rows)
    y = {
        "binomial": lambda: rng.binomial(w.astype(int), mean / (1 + mean)) / w,
        "poisson": lambda: rng.poisson(mean),
        "nbinom": lambda: rng.poisson(rng.gamma(1.5, mean / 1.5)),
        "gamma": lambda: rng.gamma(0.5, 2 * mean) + 1e-9,
        "inverse gaussian": lambda: rng.wald(mean, 2),
        "tweedie": lambda: rng.gamma(rng.poisson(mean), 1.0),
        "gaussian": lambda: mean + 0.2 * rng.standard_normal(rows),
    }[kind]().astype(float)
    has_zeros = kind not in ("gamma", "inverse gaussian")
    if shape == "outlying":
        x[-1] = 9999
        y[-1] = 0 if has_zeros else y.min()
        y[-2] *= 1 if kind == "binomial" else 30
    if shape == "separated":
        y[:3] = 0 if has_zeros else 1e-3
        if kind == "binomial" and seed % 3 == 0:
            y = (x < 1).astype(float)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "w": w})


def deviance(kind, link, y, weights, eta):
    with np.errstate(all="ignore"):
        return float(weights @ UNIT_DEVIANCES[kind](y, LINKS[link][1](eta)))


def valid_range(kind, link):
    low, high = LINKS[link][2]
    if kind == "binomial":
        return low, {"log": 0, "identity": 1}.get(link, high)
    return low, high


def least_deviance(kind, link, frame, exog):
    """Minimise by SciPy's SLSQP from the constant, within the valid range."""
    low, high = valid_range(kind, link)
    y, weights = frame.y.to_numpy(), frame.w.to_numpy()
    constant = LINKS[link][0](np.array([np.average(y, weights=weights)]))[0]
    basis = np.linalg.qr(exog)[0] * abs(constant or 1)
    start = np.linalg.lstsq(basis, np.full(len(exog), constant), rcond=None)[0]
    margin = 1e-10 * abs(constant)
    lowest = deviance(kind, link, y, weights, basis @ start)
    unit = lowest

    def objective(params):
        nonlocal lowest
        eta = basis @ params
        inside = eta.clip(low + margin, high - margin)
        value = deviance(kind, link, y, weights, inside)
        if np.isfinite(value) and (inside == eta).all():
            lowest = min(lowest, value)
        return value / unit if np.isfinite(value) else 1e6

    limits = [optimize.LinearConstraint(basis, low + 2 * margin, high - 2 * margin)]
    limits *= bool(np.isfinite([low, high]).any())
    for _ in range(2):
        start = optimize.minimize(
            objective,
            start,
            method="SLSQP",
            jac="3-point",
            constraints=limits,
            options={"maxiter": 100, "ftol": 1e-13},
        ).x
    return lowest


def is_separated(kind, link, frame, exog):
    """Whether a direction sends rows at an end of their range there, and no others."""
    low, high = valid_range(kind, link)
    falls = link not in ("logc", "inverse")
    sides = np.zeros(len(frame))
    if (
        kind not in ("gamma", "inverse gaussian")
        and np.isinf(low if falls else high)
        and link != "logc"
    ):
        sides[frame.y == 0] = -1 if falls else 1
    if kind == "binomial" and (np.isinf(high) or link == "logc"):
        sides[frame.y == 1] = 1 if falls else -1
    scaled = exog / np.abs(exog).max(axis=0)
    moved = scaled[sides != 0] * sides[sides != 0, None]
    if not len(moved):
        return False
    still = scaled[sides == 0]
    best = optimize.linprog(
        -moved.sum(axis=0),
        -moved,
        np.zeros(len(moved)),
        still,
        np.zeros(len(still)),
        bounds=(-1, 1),
    )
    return bool(-best.fun > 1e-7)
