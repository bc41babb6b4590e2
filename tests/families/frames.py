"""Public data sets, prepared in one way for the tests and for R."""

import numpy as np

from tests import datasets


def pbc():
    """Death within four years. Nobody died at stage 1, or at the made-up site "c"."""
    frame = datasets.load("survival", "pbc").dropna(subset=["stage", "protime", "trt"])
    dead = (frame.status == 2) & (frame.time <= 4 * 365)
    site = np.where(frame.id % 2 == 0, "a", "b")
    site[~dead & (frame.id % 15 == 0)] = "c"
    kept = frame[["age", "bili", "albumin", "protime", "sex", "trt"]]
    made = kept.assign(dead=dead.astype(int), stage=frame.stage.astype(int), site=site)
    return made.reset_index(drop=True)


def cbpp():
    frame = datasets.load("lme4", "cbpp")
    return frame.assign(well=frame["size"] - frame.incidence)
