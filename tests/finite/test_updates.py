"""Exact matrices of samplers against their definitions, and the chapter's results about them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mixwell as mw
from mixwell import finite

RNG = np.random.default_rng(0)
TARGET, PROPOSAL = RNG.gamma(1, size=5), RNG.dirichlet(np.ones(5), 5)
JOINT = RNG.gamma(1, size=(2, 3, 4))
FRAME = pd.DataFrame([[0.9, 0.1], [0.3, 0.7]], ["a", "b"], ["a", "b"])
RULES = {"metropolis": lambda ratio: min(1, ratio), "barker": lambda ratio: ratio / (1 + ratio)}


@pytest.mark.parametrize("rule", RULES)
def test_metropolis_hastings_follows_its_definition(rule):
    chain = finite.metropolis_hastings(TARGET, PROPOSAL, rule=rule)
    for i, j in itertools.permutations(range(5), 2):
        ratio = TARGET[j] * PROPOSAL[j, i] / (TARGET[i] * PROPOSAL[i, j])
        assert chain.matrix[i, j] == pytest.approx(PROPOSAL[i, j] * RULES[rule](ratio))
    assert chain.is_reversible(TARGET)
    assert_allclose(chain.stationary, TARGET / TARGET.sum())
    logs = finite.metropolis_hastings(np.log(TARGET) - 1e4, PROPOSAL, rule=rule, log=True)
    assert_allclose(logs.matrix, chain.matrix)


def test_the_metropolis_rule_beats_barkers_for_every_function():
    best, other = (finite.metropolis_hastings(TARGET, PROPOSAL, rule=rule) for rule in RULES)
    for f in np.random.default_rng(1).normal(size=(20, 5)):
        assert best.autocorr_time(f) < other.autocorr_time(f) <= 2 * best.autocorr_time(f) + 1


def test_moves_that_leave_the_states_or_cannot_be_undone_are_rejected():
    walk = (np.eye(3, k=1) + np.eye(3, k=-1)) / 2
    expected = [[0.5, 0.5, 0], [0.25, 0.75, 0], [0, 0.5, 0.5]]
    assert_allclose(finite.metropolis_hastings([1, 2, 0], walk).matrix, expected)
    one_way = np.roll(np.eye(3), 1, axis=1)
    assert_allclose(finite.metropolis_hastings([1, 2, 3], one_way).matrix, np.eye(3))


def test_a_chain_that_never_rejects_can_be_periodic():
    across = np.kron([[0, 1], [1, 0]], np.full((7, 7), 1 / 7))
    assert finite.metropolis_hastings(np.ones(14), across).period == 2


def test_a_gibbs_update_draws_from_the_conditional():
    chain = finite.gibbs(JOINT, 1)
    for (i, a), (j, b) in itertools.product(enumerate(chain.states), repeat=2):
        expected = JOINT[b] / JOINT[b[0], :, b[2]].sum() if a[::2] == b[::2] else 0
        assert chain.matrix[i, j] == pytest.approx(expected)
    assert_allclose(finite.gibbs(JOINT, (2, 0, 1)).matrix, [JOINT.ravel() / JOINT.sum()] * 24)


def test_gibbs_is_metropolis_hastings_that_always_accepts():
    update = finite.gibbs(JOINT, (0, -1))
    assert_allclose(finite.metropolis_hastings(JOINT, update).matrix, update.matrix)


def test_a_flip_with_barkers_rule_is_the_gibbs_update_of_a_bit():
    flip = finite.metropolis_hastings(JOINT, [[0, 1], [1, 0]], axis=0, rule="barker")
    assert_allclose(flip.matrix, finite.gibbs(JOINT, 0).matrix)


def test_which_combinations_keep_detailed_balance():
    parts = [finite.gibbs(JOINT, axis) for axis in range(3)]
    a, b, c = (part.matrix for part in parts)
    for chain, matrix, reversible in [
        (finite.gibbs(JOINT), a @ b @ c, False),
        (finite.gibbs(JOINT, scan="random"), (a + b + c) / 3, True),
        (finite.mixture([parts[0], b, c], [2, 1, 1]), (2 * a + b + c) / 4, True),
        (finite.palindrome(*parts), a @ b @ c @ c @ b @ a, True),
    ]:
        assert_allclose(chain.matrix, matrix)
        assert chain.is_invariant(JOINT) and chain.is_reversible(JOINT) == reversible
        assert chain.ergodic and chain.states[5] == (0, 1, 1)


def test_gibbs_on_a_fine_grid_has_the_gaussians_autocorrelation_time():
    z = np.linspace(-6, 6, 33)
    logs = -(z[:, None] ** 2 - 1.8 * np.outer(z, z) + z**2) / (2 * (1 - 0.81))
    found = finite.gibbs(logs, log=True).autocorr_time(lambda state: z[state[0]])
    assert found == pytest.approx(1.81 / 0.19, rel=1e-5)


@pytest.mark.parametrize("scan", ["systematic", "random"])
def test_gibbs_between_two_separate_regions_is_not_ergodic(scan):
    regions = np.kron(np.diag([1, 0, 1]), np.ones((2, 2)))
    chain = finite.gibbs(regions, scan=scan)
    assert chain.is_invariant(regions) and len(chain.closed_classes) == 2
    assert [problem.code for problem in chain.problems] == ["reducible"]
    assert finite.mixture([chain, finite.gibbs(regions, (0, 1))]).ergodic


def walk_on(logs, order=slice(None)):
    steps = (np.eye(len(logs), k=1) + np.eye(len(logs), k=-1)) / 2
    return finite.metropolis_hastings(np.array(logs)[order], steps[order][:, order], log=True)


@pytest.mark.parametrize(
    "logs", [[0, -2, -900], [-2000, -900, 0, -1], [0, -800, -700], [0, -400, -800, -400, -2]]
)
def test_states_too_rare_for_float64_do_no_harm(logs):
    assert_allclose(walk_on(logs).stationary, np.exp(logs) / np.exp(logs).sum(), atol=1e-300)


def test_a_chain_that_underflow_splits_can_be_run_and_mended():
    logs = [0, -745, -2]
    assert_allclose(walk_on(logs).marginal(5, 0), [1, 0, 0])
    jump = finite.metropolis_hastings(logs, np.eye(3)[::-1], log=True)
    mended = finite.mixture(chain for chain in (walk_on(logs), jump))
    assert_allclose(mended.stationary, np.exp(logs) / np.exp(logs).sum(), atol=1e-300)


def test_an_array_over_the_states_may_merge_axes():
    assert all(finite.gibbs(JOINT).is_invariant(JOINT.reshape(x)) for x in (24, (6, 4), (24, 1)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: finite.gibbs([[1, -1]]), "not negative"),
        (lambda: finite.gibbs([0, 0]), "no weight"),
        (lambda: finite.gibbs([0, np.nan], log=True), "NaN"),
        (lambda: finite.gibbs(JOINT, 3), "3 axes"),
        (lambda: finite.gibbs(JOINT, (1, 1)), "different"),
        (lambda: finite.gibbs(JOINT, "a"), "3 axes"),
        (lambda: finite.gibbs(np.ones((2,) * 13)), "at most 4,096"),
        (lambda: finite.metropolis_hastings(JOINT, PROPOSAL), "24 values"),
        (lambda: finite.metropolis_hastings(TARGET, 2 * PROPOSAL), "Row 0"),
        (lambda: finite.metropolis_hastings(TARGET, PROPOSAL, rule="best"), "'barker'"),
        (lambda: finite.cycle(), "nothing to combine"),
        (lambda: finite.cycle(finite.gibbs(JOINT), finite.gibbs(JOINT.T)), "same states"),
        (lambda: finite.mixture([PROPOSAL, PROPOSAL], [1]), "2 entries"),
        (lambda: finite.mixture(3), "nothing to combine"),
        (lambda: finite.mixture({finite.gibbs(JOINT, k) for k in (0, 1)}, [1, 2]), "no order"),
        (lambda: finite.cycle(FRAME, FRAME.iloc[::-1, ::-1]), "reindex"),
        (lambda: finite.metropolis_hastings(pd.Series({"b": 1, "a": 2}), FRAME), "reindex"),
        (lambda: finite.gibbs(FRAME).is_invariant(FRAME[::-1]), "reindex"),
        (lambda: finite.gibbs(JOINT[0]).autocorr_time(JOINT[0].T), r"shape \(4, 3\)"),
        (lambda: finite.gibbs(JOINT).is_invariant(JOINT.T), r"shape \(2, 3, 4\)"),
        (lambda: finite.gibbs(JOINT).marginal(1, JOINT.T), r"shape \(2, 3, 4\)"),
        (lambda: walk_on([0, -745, -2]).stationary, "too small"),
        (lambda: walk_on([0, -744, -2], order=[0, 2, 1]).stationary, "too small"),
        (lambda: walk_on([0, -900, -2]).problems, "too small"),
        (lambda: finite.mixture([walk_on([0, -746, -20]), np.eye(3)]).stationary, "too small"),
        (lambda: finite.gibbs([[0, -750], [-750, -20]], log=True).stationary, "too small"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(mw.ArgumentError, match=message):
        call()
