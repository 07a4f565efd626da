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
    "long array": (lambda: np.zeros((2500, 2)), np.s_[:, 1]),
    "series": (lambda: pd.Series([0.0, 1.0]), 0),
    "frame": (lambda: pd.DataFrame({"name": ["a", "b"], "y": [0.0, np.nan]}), "y"),
    "polars": (lambda: pl.DataFrame({"name": ["a", "b"], "y": [0.0, 1.0]}), (0, "y")),
    "list": (lambda: [0.0, float("nan")], 0),
    "dict": (lambda: {"y": np.zeros(2), "n": 0}, "n"),
}


def reported(models):
    return [place for place, problems in enumerate(refilled(models)) if problems]


@pytest.mark.parametrize("given", [lambda x: x, lambda x: {"inner": x}, lambda x: ([x], 1)])
@pytest.mark.parametrize("kind", CONTAINERS)
def test_only_the_earlier_models_are_reported(kind, given):
    make, key = CONTAINERS[kind]
    data = make()
    models = [anything(given(data)), anything(given(data)), anything(given(make()))]
    assert reported(models) == []
    data[key] = 7.0
    assert reported(models) == []  # Changed for all, as it may well be on purpose.
    assert reported([*models, anything(given(data))]) == [0, 1]


def test_a_buffer_for_data_of_many_lengths():
    buffer, models = np.zeros(5), []
    for length in 3, 5:
        buffer[:length] = length
        models.append(anything(buffer[:length]))
    assert reported(models) == [0]


@pytest.mark.parametrize("kind", ["frame", "dict"])
def test_a_new_column_changes_no_earlier_one(kind):
    data, models = CONTAINERS[kind][0](), []
    for name in "ab":
        data[name] = np.ones(2)
        models.append(anything(data))
    assert reported(models) == []


def test_rows_that_are_filled_in_turn_change_no_earlier_one():
    table, models = np.zeros((3, 2)), []
    for row in table:
        row[:] = 1
        models.append(anything(row))
    assert reported([*models, anything(table[:0])]) == []
