"""An operation that an array's type turns into another gives a problem, and its remedy none."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mixwell as mw
from mixwell import dist
from tests.models.test_integer_arithmetic import found, messages

pytestmark = pytest.mark.filterwarnings("ignore:scatter inputs have incompatible:FutureWarning")

AGES, FLAGS = [21, 34, 47, 52, 68, 75], [1, 0, 1, 1, 0, 1]
CUT, SUM, INVERTED, MASK = "loses its fraction", "adds booleans", "applies `~`", "a 0 or 1 for each"

# Functions of the ages and the flags, and perhaps of an unknown.
WRONG = {
    "full_like": (lambda a, b, x: jnp.full_like(a, x), CUT),
    "full_like of data": (lambda a, b: jnp.full_like(a, a.mean()), CUT),
    "full_like of booleans": (lambda a, b, x: jnp.full_like(a > 40, x), CUT),
    "set": (lambda a, b, x: jnp.zeros_like(a).at[0].set(x), CUT),
    "set a constant": (lambda a, b: a.at[0].set(0.5), CUT),
    "add": (lambda a, b, x: jnp.zeros_like(a).at[b[:3]].add(x), CUT),
    "add a half at an unknown place": (lambda a, b, x: a.at[(x > 0).astype(int)].add(0.5), CUT),
    "insert": (lambda a, b, x: jnp.insert(jnp.array([0]), 1, x), CUT),
    "pad": (lambda a, b, x: jnp.pad(a, 1, constant_values=x), CUT),
    "put": (lambda a, b, x: jnp.put(a, 0, x, inplace=False), CUT),
    "diagonal": (lambda a, b, x: jnp.fill_diagonal(jnp.outer(a, a), x, inplace=False), CUT),
    "piecewise": (lambda a, b, x: jnp.piecewise(a, [a < 50], [lambda t: x * t, 0]), CUT),
    "half of a floor": (lambda a, b, x: jnp.full_like(a, jnp.floor(x) * 0.5), CUT),
    "steps": (lambda a, b: (a > 30) + (a > 50), SUM),
    "third term": (lambda a, b: (a < 30) + (a > 50) + (a > 70), SUM),
    "unknown steps": (lambda a, b, x: (a > x) + (a > 2 * x), SUM),
    "count": (lambda a, b: (a > 30) @ (b == 1), SUM),
    "not": (lambda a, b, x: x * ~b, INVERTED),
    "not, as a test": (lambda a, b, x: jnp.where(~b, x, 0), INVERTED),
    "neither": (lambda a, b: ~b & ~b[::-1], INVERTED),
    "not an unknown": (lambda a, b, x: ~(x > 0).astype(int), INVERTED),
    "mask": (lambda a, b: a[b], MASK),
    "mask of unknowns": (lambda a, b, x: (x * a)[b], MASK),
    "mask of rows": (lambda a, b: jnp.outer(a, a[:2])[b], MASK),
    "mask of columns": (lambda a, b: jnp.outer(a[:2], a)[:, 1 - b], MASK),
    "masked assignment": (lambda a, b: a.at[b].set(0), MASK),
}

RIGHT = {
    "floats like": lambda a, b, x: jnp.full_like(a, x, float) + a.astype(float).at[0].set(x),
    "asked for": lambda a, b, x: jnp.full_like(a, x.astype(int)) + jnp.int64(x),
    "whole data": lambda a, b: a.at[0].set(a[1] * 2.0),
    "rounded": lambda a, b, x: jnp.full_like(a, 2 * jnp.floor(x) + 1),
    "chosen wholes": lambda a, b, x: jnp.full_like(a, jnp.where(x > 0, 1.0, 0.0)),
    "add one at an unknown place": lambda a, b, x: a.at[(x > 0).astype(int)].add(1.0),
    "a cast within pieces": lambda a, b, x: jnp.piecewise(
        x * a, [a < 50], [lambda t: t // 1, int_]
    ),
    "the library's own": lambda a, b, x: jnp.quantile(x * a, 0.3) + jnp.interp(x, a, a),
    "cut and unused": lambda a, b, x: [jnp.full_like(a, x), a][1],
    "either": lambda a, b, x: (a > 30) | (a > 50) | jnp.logical_or(a > x, a > 2 * x),
    "exclusive": lambda a, b: (a < 30) + (a > 50),
    "counted": lambda a, b: (a > 30).astype(int) + (a > 50) + sum([a > 30, a > 50]),
    "one in common": lambda a, b: (a > 70) @ (b == 1),
    "dummies": lambda a, b, x: jnp.stack([a > 30, a > 50]) @ (x * a),
    "not booleans": lambda a, b: ~(b == 1),
    "and not": lambda a, b: b[::-1, None] & ~b,
    "bits": lambda a, b: ~a,
    "from the end": lambda a, b: a[~jnp.arange(2)],
    "two groups": lambda a, b, x: (x * a)[:2][b],
    "as many groups as rows": lambda a, b, x: jnp.full(6, x)[b] + jnp.bincount(b, length=6),
    "a running count": lambda a, b, x: a.at[:].set(jnp.cumsum(jnp.where(a > x, 1.0, 0.0))),
    "one group": lambda a, b: a[0 * b],
    "three groups": lambda a, b: a[b + b[::-1]],
    "few rows": lambda a, b: a[:3][b[:3]],
    "the library's index": lambda a, b: jnp.nonzero(a > 70, size=6)[0],
    "true mask": lambda a, b, x: (x * a)[b == 1],
}


def int_(x):
    return x.astype(int)


@pytest.mark.parametrize("case", WRONG)
def test_a_slip_is_a_problem(case):
    function, words = WRONG[case]
    (message,) = found(function, AGES, FLAGS)
    assert words in message
    assert f"({__file__}, line {function.__code__.co_firstlineno})" in message


@pytest.mark.parametrize("case", RIGHT)
def test_what_is_right_or_asked_for_is_none(case):
    assert found(RIGHT[case], AGES, FLAGS) == []


@pytest.mark.parametrize("case", ["steps", "count", "mask", "mask of unknowns", "full_like"])
def test_a_slip_on_numpy_data(case):
    function, words = WRONG[case]
    (message,) = found(function, AGES, FLAGS, plain=True)
    assert words in message and f"line {function.__code__.co_firstlineno})" in message


@pytest.mark.parametrize("case", ["either", "exclusive", "one in common", "two groups", "few rows"])
def test_no_slip_on_numpy_data(case):
    assert found(RIGHT[case], AGES, FLAGS, plain=True) == []


def test_code_that_is_traced_alike_has_its_own_verdict():
    def in_place(a, b):
        steps = a > 30
        steps += a > 50
        return steps

    either, both = (lambda a, b: (a > 30) | (a > 50)), WRONG["steps"][0]
    assert [len(found(f, AGES)) for f in (either, both, either, in_place)] == [0, 1, 0, 1]
    assert [len(found(jax.jit(f), AGES)) for f in (both, either)] == [1, 0]


def test_a_bernoulli_unknown_is_an_integer():
    @mw.model
    def switched(m, off):
        m.keep("off", off(m.draw("on", dist.Bernoulli(0.5))))

    assert messages(switched(lambda on: 1 - on)) == []
    assert INVERTED in messages(switched(lambda on: ~on))[0]


@mw.model
def scored(m, smokes, drinks, y=None):
    m.observe("y", dist.Normal(m.draw("harm", dist.Normal(0, 1)) * (smokes + drinks), 1), y)


def test_each_data_set_has_its_own_verdict():
    smokes = np.array([True, False])
    with pytest.warns(mw.SamplingWarning, match="integer_arithmetic"):
        fits = mw.sample_many([scored(smokes, x, np.zeros(2)) for x in (~smokes, smokes)], seed=1)
    assert fits[0].problems == []
    assert "Arithmetic on `smokes`, `drinks` adds booleans" in fits[1].problems[0].message
    with pytest.warns(mw.SamplingWarning, match=SUM):
        mw.predict(fits[0], scored(smokes, smokes), seed=1)
