"""Models that share a container are reported just where it was refilled between their calls."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mixwell as mw
from mixwell.models.refills import refilled


@mw.model
def anything(m, data):
    pass


# Each container, and the key of a value in it.
CONTAINERS = {
    "array": (lambda: np.array([0.0, np.nan]), 0),
    "long array": (lambda: np.zeros((10**5, 3)), np.s_[:, 1]),
    "series": (lambda: pd.Series([0.0, 1.0]), 0),
    "frame": (lambda: pd.DataFrame({"name": ["a", "b"], "y": [0.0, np.nan]}), "y"),
    "polars": (lambda: pl.DataFrame({"name": ["a", "b"], "y": [0.0, 1.0]}), (0, "y")),
    "list": (lambda: [0.0, float("nan")], 0),
    "dict": (lambda: {"y": np.zeros(2), "n": 0}, "n"),
}


@pytest.mark.parametrize(
    "given", [lambda x: x, lambda x: {"inner": x}], ids=["itself", "in a dict"]
)
@pytest.mark.parametrize("kind", CONTAINERS)
def test_only_the_earlier_models_are_reported(kind, given):
    make, key = CONTAINERS[kind]
    data = make()
    models = [anything(given(data)), anything(given(data)), anything(given(make()))]
    assert refilled(models) == {}
    data[key] = 7.0
    assert refilled(models) == {}  # Changed for all, as it may well be on purpose.
    assert sorted(refilled([*models, anything(given(data))])) == [0, 1]
