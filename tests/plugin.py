"""Settings for every test, the docstring examples included."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import modelsel_sm as ms
from tests import datasets

os.environ["MPLBACKEND"] = "Agg"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _examples_and_figures(doctest_namespace):
    doctest_namespace.update(ms=ms, np=np, auto=datasets.load("ISLR", "Auto"))
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture
def d():
    return datasets.small()


@pytest.fixture
def auto():
    return datasets.load("ISLR", "Auto").copy()


@pytest.fixture
def hitters():
    return datasets.load("ISLR", "Hitters").copy()
