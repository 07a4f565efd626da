"""Some functions of JAX put an index out of range on purpose. That is no fault of the model."""

import jax.numpy as jnp
import numpy as np
import pytest

import mixwell as mw
from mixwell import dist

COUNTS = np.array([2, 0, 1, 3, 0, 0])

# Each of an unknown vector and the counts: in JAX, and in NumPy.
CALLS = {
    "insert": (lambda x, k: jnp.insert(x, 0, 0.0), lambda x, k: np.insert(x, 0, 0.0)),
    "triangle": (
        lambda x, k: jnp.zeros((4, 4)).at[jnp.tril_indices(4, -1)].set(x)[np.tril_indices(4, -1)],
        lambda x, k: x,
    ),
    "nonzero": (lambda x, k: x[jnp.nonzero(k, size=3)], lambda x, k: x[k > 0]),
    "unique": (lambda x, k: x[jnp.unique(k, size=4)], lambda x, k: x[np.unique(k)]),
    "repeat": (lambda x, k: jnp.repeat(x, k, total_repeat_length=6), np.repeat),
    "histogram": (
        lambda x, k: jnp.histogram(k, jnp.array([0.5, 1.5, 2.5]), weights=x)[0],
        lambda x, k: np.histogram(k, [0.5, 1.5, 2.5], weights=x)[0],
    ),
    "place": (
        lambda x, k: jnp.place(x, k > 0, 7.0, inplace=False),
        lambda x, k: np.where(k > 0, 7.0, x),
    ),
}


@mw.model
def applied(m, functions, k):
    x = m.draw("x", dist.Normal(0, 1), shape=6)
    for name, function in functions.items():
        m.keep(name, function(x, k))


def test_they_give_what_numpy_does():
    drawn = mw.draw(applied({name: pair[0] for name, pair in CALLS.items()}, COUNTS), 3, seed=1)
    for name, (_, oracle) in CALLS.items():
        expected = [oracle(x, COUNTS) for x in drawn["x"]]
        np.testing.assert_allclose(drawn[name], expected, atol=1e-14, err_msg=name)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: jnp.insert(x, 0, 0.0)[3 * k],
        lambda x, k: jnp.bincount(k, x, length=3),
        lambda x, k: jnp.repeat(x, k, total_repeat_length=5),
    ],
)
def test_the_users_own_index_is_still_checked(function):
    with pytest.raises(mw.DataError, match="indexes an axis of length"):
        mw.draw(applied({"value": function}, COUNTS), 1, seed=1)
