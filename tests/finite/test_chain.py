"""Finite chains against closed forms, rational arithmetic and brute force."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import matrix_power
from numpy.testing import assert_allclose
from scipy import sparse, stats

import mixwell as mw
from mixwell.finite import MarkovChain

FRAME = pd.DataFrame([[0.9, 0.1], [0.3, 0.7]], ["low", "high"], ["low", "high"])
BACKWARDS = pd.Series({"high": 1.0, "low": 0.0})


def two_states(up, down):
    return MarkovChain([[1 - up, up], [down, 1 - down]], states=["low", "high"])


def random_chain(size, seed=0):
    return MarkovChain(np.random.default_rng(seed).dirichlet(np.full(size, 0.3), size))


def ring(size):
    return np.roll(np.eye(size), 1, axis=1)


def test_two_states_match_their_closed_forms():
    chain, second, steps = two_states(0.1, 0.3), 0.6, np.array([5, 0, 1, 40])
    assert_allclose(chain.stationary, [0.75, 0.25])
    assert_allclose(chain.eigenvalues, [1, second])
    assert chain.spectral_gap == pytest.approx(0.4)
    assert_allclose(chain.marginal(steps, "high")[:, 1], 0.25 + 0.75 * second**steps)
    assert_allclose(chain.distance(steps), 0.75 * second**steps, atol=1e-15)
    assert_allclose(chain.distance(steps, "low"), 0.25 * second**steps, atol=1e-15)
    assert_allclose(chain.bound(steps, m=1), second**steps)
    assert_allclose(chain.autocorrelation([3, 7], steps), second**steps, atol=1e-15)
    assert chain.autocorr_time(lambda state: state == "high") == pytest.approx(1.6 / 0.4)
    assert chain.irreducible and chain.ergodic and chain.is_reversible() and not chain.problems


@pytest.mark.parametrize("size", [1, 2, 64, 65, 66, 200])
def test_the_stationary_distribution_is_invariant(size):
    chain = random_chain(size)
    assert_allclose(chain.stationary @ chain.matrix, chain.stationary, rtol=1e-12)
    assert chain.stationary.sum() == pytest.approx(1) and chain.is_invariant(5 * chain.stationary)


def test_a_chain_that_almost_falls_apart_keeps_every_digit():
    chain = two_states(1e-20, 3e-20)
    assert_allclose(chain.stationary, [0.75, 0.25], rtol=1e-14)
    assert chain.autocorr_time([0, 1]) == pytest.approx(2 / 4e-20, rel=1e-12)
    assert chain.ergodic and not chain.is_invariant([1, 1]) and not chain.is_reversible([1, 1])


def test_probabilities_may_span_more_than_float64_does():
    matrix = np.diag(np.full(299, 0.5), 1) + np.diag(np.full(299, 0.005), -1)
    chain = MarkovChain(matrix + np.diag(1 - matrix.sum(axis=1)))
    assert_allclose(chain.stationary[:-101:-1], 0.99 * 0.01 ** np.arange(100), rtol=1e-11)
    depth = np.arange(300)[::-1]
    summed = 1 + 2 * chain.autocorrelation(depth, range(1, 200)).sum()
    assert chain.autocorr_time(depth) == pytest.approx(summed)


def test_a_cycle_is_invariant_without_detailed_balance():
    chain = MarkovChain(ring(3))
    assert chain.is_invariant([1, 1, 1]) and not chain.is_reversible()
    assert chain.irreducible and chain.period == 3 and chain.spectral_gap == 0
    assert [problem.code for problem in chain.problems] == ["periodic"]
    assert chain.autocorr_time([0, 1, 5]) == pytest.approx(0, abs=1e-12)


def test_the_switch_has_detailed_balance_and_never_converges():
    chain = two_states(1, 1)
    assert chain.is_reversible() and not chain.ergodic
    assert_allclose(chain.distance([0, 1, 10**15]), 0.5)
    assert chain.bound(1000) == 1 and chain.eigenvalues.tolist() == pytest.approx([1, -1])
    with pytest.raises(mw.ArgumentError, match="period 2"):
        chain.mixing_time()


def test_structure_matches_brute_force():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(150):
        edges = np.eye(6)[rng.integers(6, size=6)] + (rng.random((6, 6)) < 0.1)
        chain = MarkovChain(edges / edges.sum(axis=1, keepdims=True))
        reach = matrix_power(edges + np.eye(6), 6) > 0
        assert set(chain.classes) == {tuple(np.flatnonzero(row)) for row in reach & reach.T}
        late = [matrix_power(chain.matrix, 2**14 + k) for k in range(7)]
        assert chain.period == next(k for k in range(1, 7) if np.allclose(late[0], late[k]))
        assert chain.ergodic == np.allclose(late[0], late[0][0])
        assert len(chain.closed_classes) == np.isclose(chain.eigenvalues, 1).sum()
        assert all(chain.is_invariant(row) for row in chain.stationary_distributions)
        seen.add((chain.irreducible, chain.ergodic, chain.period > 1))
    assert len(seen) >= 4


def test_a_reducible_chain_names_the_states_that_are_cut_off():
    chain = MarkovChain([[1, 0, 0], [0.25, 0, 0.75], [0, 0, 1]], states=["ruin", "play", "win"])
    assert chain.closed_classes == [("ruin",), ("win",)]
    assert_allclose(chain.marginal(9, "play"), [0.25, 0, 0.75])
    with pytest.raises(mw.ArgumentError, match="'ruin' and 'win'"):
        _ = chain.stationary


def test_the_lazy_walk_spreads_as_the_root_of_the_steps():
    places = np.arange(-60, 61)
    chain = MarkovChain(np.eye(121) / 2 + (ring(121) + ring(121).T) / 4, states=places)
    assert_allclose(chain.marginal([1, 10, 50], 0) @ places**2, [0.5, 5, 25])
    assert chain.spectral_gap == pytest.approx((1 - np.cos(2 * np.pi / 121)) / 2)


@pytest.mark.parametrize("seed", range(4))
def test_distance_bound_and_mixing_time(seed):
    chain = MarkovChain(0.8 * ring(7) + 0.2 * random_chain(7, seed).matrix)
    steps = np.arange(70)
    errors = [matrix_power(chain.matrix, n) - chain.stationary for n in steps]
    distances = np.abs(errors).sum(axis=2).max(axis=1) / 2
    assert_allclose(chain.distance(steps), distances, atol=1e-14)
    beta = matrix_power(chain.matrix, 3).min(axis=0).sum()
    assert_allclose(chain.bound(steps, m=3), (1 - beta) ** (steps // 3))
    assert np.all(distances <= chain.bound(steps) + 1e-14) and chain.bound(69) < 1e-3
    for limit in (0.9, 0.8, 0.25, 1e-4):
        assert chain.mixing_time(limit) == np.argmax(distances <= limit)
    assert chain.distance(10**18) < 1e-14


def test_autocorrelation_time_without_detailed_balance_is_the_sum_of_the_lags():
    chain = MarkovChain(0.7 * ring(90) + 0.3 * random_chain(90).matrix)
    f = 1e9 + np.arange(90)
    summed = 1 + 2 * chain.autocorrelation(f, range(1, 150)).sum()
    assert chain.autocorr_time(f) == pytest.approx(summed, rel=1e-10)


def test_simulated_paths_follow_the_matrix_and_the_autocorrelation_time():
    chain = MarkovChain([[0.9, 0.1, 0], [0, 0.8, 0.2], [0.3, 0.1, 0.6]])
    paths = chain.simulate(500, chains=400, seed=1)
    counts = np.zeros((3, 3))
    np.add.at(counts, (paths[:, :-1], paths[:, 1:]), 1)
    expected, possible = counts.sum(axis=1, keepdims=True) * chain.matrix, chain.matrix > 0
    assert not counts[~possible].any()
    assert stats.chisquare(counts[possible], expected[possible], ddof=2).pvalue > 1e-4
    found = 500 * paths.mean(axis=1).var() / paths.var()
    assert found == pytest.approx(chain.autocorr_time([0, 1, 2]), rel=4 * np.sqrt(2 / 400))
    assert np.array_equal(paths[:3], chain.simulate(500, chains=3, seed=1))
    assert np.all(chain.simulate(2, 2, chains=50)[:, 0] == 2)


def test_labels_that_agree_or_are_a_default_index_are_read_by_position():
    assert_allclose(MarkovChain(FRAME, FRAME.index).marginal(1, BACKWARDS[::-1]), [0.3, 0.7])
    unlabelled = MarkovChain(pd.DataFrame(FRAME.to_numpy()), states=[1, 0])
    assert_allclose(unlabelled.marginal(0, pd.Series([1, 0])), [1, 0])
    numbered = MarkovChain(pd.DataFrame(FRAME.to_numpy(), [1, 0], [1, 0]))
    assert numbered.is_invariant(pd.Series([3, 1], [1, 0]))


def test_starts_and_matrices_come_in_several_forms():
    chain = two_states(0.1, 0.3)
    assert_allclose(chain.marginal(1, {"low": 1, "high": 3}), chain.marginal(1, [0.25, 0.75]))
    thirds = [[Fraction(1, 3), Fraction(2, 3)], [1, 0]]
    for form in (thirds, np.array(thirds, np.float32), sparse.csr_array(np.array(thirds, float))):
        assert_allclose(MarkovChain(form).stationary, [0.6, 0.4], rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MarkovChain([[0.9, 0.3], [0.1, 0.7]]), "Row 0 .* 1.2.* transpose"),
        (lambda: MarkovChain([[1, 0], [2, 2]]), "Row 1 .* Divide"),
        (lambda: MarkovChain([[1.5, -0.5], [0, 1]]), r"\[0, 1\] is -0.5"),
        (lambda: MarkovChain([[np.nan]]), "is nan"),
        (lambda: MarkovChain([0.5, 0.5]), "square"),
        (lambda: MarkovChain([[1], [0.5, 0.5]]), "real numbers"),
        (lambda: MarkovChain(sparse.eye(10**6)), "at most 4,096"),
        (lambda: MarkovChain(np.eye(2), ["a", "a"]), "2 different"),
        (lambda: MarkovChain(np.eye(2), 2), "2 different"),
        (lambda: two_states(0.1, 0.1).marginal(1, 0), "not among the states"),
        (lambda: two_states(0.1, 0.1).marginal(1, [1, 1, 1]), "2 entries"),
        (lambda: two_states(0.1, 0.1).distance(1.5), "whole number"),
        (lambda: two_states(0.1, 0.1).autocorr_time([2, 2]), "constant"),
        (lambda: two_states(0.1, 0.1).autocorr_time([2]), "each of the 2 states"),
        (lambda: two_states(0.1, 0.1).mixing_time(0), "`distance`"),
        (lambda: two_states(1e-30, 1e-30).mixing_time(), "more than 2"),
        (lambda: two_states(1e-310, 1e-310).stationary, "too small"),
        (lambda: two_states(0.1, 0.1).marginal([1, [2, 3]], "low"), "whole number"),
        (lambda: MarkovChain(np.eye(2), {"a", "b"}), "no order"),
        (lambda: two_states(0.1, 0.1).marginal(0, BACKWARDS), "reindex"),
        (lambda: two_states(0.1, 0.1).is_invariant(BACKWARDS), "reindex"),
        (lambda: two_states(0.1, 0.1).autocorr_time(BACKWARDS), "reindex"),
        (lambda: MarkovChain(FRAME).marginal(0, BACKWARDS), "reindex"),
        (lambda: MarkovChain(FRAME[["high", "low"]]), "reindex"),
        (lambda: MarkovChain(FRAME, ["high", "low"]), "reindex"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(mw.ArgumentError, match=message):
        call()
