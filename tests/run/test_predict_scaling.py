"""Predictions warn where a model standardises new data by their own mean or spread."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import mixwell as mw
from mixwell import dist

X = np.random.default_rng(0).uniform(1, 3, size=(40, 2))
Y = X @ [1.0, -2.0]


@mw.model
def regression(m, x, y=None, prepare=None):
    beta = m.draw("beta", dist.Normal(0, 3), shape=2)
    mean = m.keep("mean", prepare(x) @ beta + m.draw("level", dist.Normal(0, 3)))
    m.observe("y", dist.Normal(mean, 1), y)


def predicted(fit, model, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        values = mw.predict(fit, model, seed=1, **options)
    return values, " ".join(str(each.message) for each in caught)


def fitted(model):
    return mw.sample(model, seed=1, draws=20, check=False)


def by_column(function):
    return lambda x: jnp.stack([function(x[:, 0]), function(x[:, 1])], axis=1)


BY_ALL_ROWS = {
    "centred": lambda x: x - x.mean(axis=0),
    "each column": by_column(lambda x: x - jnp.mean(x)),
    "by numpy": lambda x: x - np.mean(x),
    "scaled": lambda x: x / x.std(axis=0),
    "times the inverse": lambda x: x * (1 / x.std(axis=0)),
    "logarithms": lambda x: jnp.log(x) - jnp.log(x).mean(axis=0),
    "median": lambda x: x - jnp.median(x, axis=0),
    "range": lambda x: (x - x.min(axis=0)) / jnp.ptp(x, axis=0),
    "largest": lambda x: x / abs(x).max(),
    "relative": lambda x: x / x.mean(axis=0, keepdims=True),
    "short of the largest": lambda x: x.max(axis=0) - x,
    "above the median": lambda x: (x > jnp.median(x, axis=0)) + 0.0,
    "knots": lambda x: jnp.maximum(x[:, :1] - jnp.quantile(x[:, 0], np.array([0.2, 0.6])), 0),
    "library": lambda x: jax.nn.standardize(x, axis=0),
}
BY_EACH_ROW = {
    "as they are": lambda x: x,
    "constants": lambda x: (x - X.mean(axis=0)) / X.std(axis=0),
    "captured": lambda x: x - jnp.mean(jnp.asarray(X), axis=0),
    "within a row": lambda x: x - x.mean(axis=1, keepdims=True),
    "a row's median": lambda x: x - jnp.median(x, axis=1, keepdims=True),
    "a row's shares": lambda x: x / x.sum(axis=1, keepdims=True),
    "stacked columns": lambda x: (x.T - x.T.min(axis=0)).T,
    "a row's softmax": jax.nn.softmax,
}


@pytest.mark.parametrize("name", [*BY_ALL_ROWS, *BY_EACH_ROW])
def test_some_of_the_rows_warn_just_where_their_predictions_change(name):
    prepare = (BY_ALL_ROWS | BY_EACH_ROW)[name]
    fit = fitted(regression(X, Y, prepare))
    for rows in np.s_[::-1], np.s_[:3], np.s_[:1]:
        if rows == np.s_[:1] and name in ("scaled", "times the inverse", "range"):
            continue  # One row has no spread.
        values, said = predicted(fit, regression(X[rows], None, prepare))
        same = np.allclose(values["mean"], fit["mean"][..., rows])
        assert same == (name in BY_EACH_ROW or len(X[rows]) == len(X))
        assert ("rescaled" in said) != same


@pytest.mark.parametrize("prepare", [lambda w: w / w.sum(), lambda w: jax.nn.softmax(w, axis=0)])
def test_shares_may_have_another_total(prepare):
    fit = fitted(regression(X, Y, prepare))
    assert predicted(fit, regression(X[:3], None, prepare))[1] == ""


def test_a_change_of_spread_alone_warns():
    fit = fitted(regression(X, Y, BY_ALL_ROWS["scaled"]))
    wider = 2 * X - X.mean(axis=0)
    assert "rescaled" in predicted(fit, regression(wider, None, BY_ALL_ROWS["scaled"]))[1]


def test_a_mean_that_is_only_rounding_does_not_warn():
    centred = X - X.mean(axis=0)
    assert not np.array_equal(centred.mean(axis=0), centred[::-1].mean(axis=0))
    fit = fitted(regression(centred, Y, BY_ALL_ROWS["centred"]))
    assert predicted(fit, regression(centred[::-1], None, BY_ALL_ROWS["centred"]))[1] == ""


@mw.model
def growth(m, frame, y=None):
    slope = m.draw("slope", dist.Normal(0, 1 / frame["dose"].std()))
    m.keep("shown", frame["dose"] - frame["dose"].mean())
    m.observe("y", dist.Normal(slope * (frame["age"] - frame["age"].mean()), 1), y)


def test_the_message_names_the_column_and_line_after_saving(tmp_path):
    frame = pd.DataFrame(X, columns=["age", "dose"])
    fitted(growth(frame, Y)).save(tmp_path / "fit.nc")
    fit, older = mw.load(tmp_path / "fit.nc"), frame.assign(age=frame["age"] + 1)
    said = predicted(fit, growth(older))[1]
    assert "`frame['age']`" in said and f"{__file__}, line" in said
    assert predicted(fit, growth(older), new="slope")[1] == ""
    assert predicted(fit, growth(frame.assign(dose=2 * frame["dose"])))[1] == ""


def test_each_of_many_fits_has_its_own_statistics():
    frames = [pd.DataFrame(x, columns=["age", "dose"]) for x in (X, X + 1, X[:37])]
    fits = mw.sample_many([growth(x, Y[: len(x)]) for x in frames], seed=1, check=False)
    said = [[bool(predicted(fit, growth(x))[1]) for x in frames] for fit in fits]
    assert np.array_equal(said, ~np.eye(3, dtype=bool))


@mw.model
def line(m, x, y=None, centred=True):
    slope = m.draw("slope", dist.Normal(0, 3))
    m.keep("for each sd", slope * x.std())
    m.observe("y", dist.Normal(slope * (x - x.mean() if centred else x), 1), y)


@pytest.mark.parametrize("new", [2.5, np.float64(2.5), np.array([2.5]), X[:3, 0]])
@pytest.mark.parametrize("centred", [False, True])
def test_only_a_statistic_that_meets_the_rows_warns_even_of_one_number(new, centred):
    fit = fitted(line(X[:, 0], Y, centred))
    assert ("rescaled" in predicted(fit, line(new, None, centred))[1]) == centred


def test_a_frame_may_come_again_as_a_matrix():
    def prepare(x):
        return BY_ALL_ROWS["centred"](getattr(x, "values", x))

    frame = pd.DataFrame(X, columns=["age", "dose"])
    for old, new in (frame, X), (X, frame):
        fit = fitted(regression(old, Y, prepare))
        assert predicted(fit, regression(new, None, prepare))[1] == ""
        assert "rescaled" in predicted(fit, regression(new[:3], None, prepare))[1]
