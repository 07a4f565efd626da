import numpy as np
import pytest
from scipy import stats
from synthetic import troubled, with_time

from mixwell.diagnostics import screen
from mixwell.diagnostics.convergence import judge


def check_screen(shape, cases):
    rng = np.random.default_rng(shape)
    x = np.stack([troubled(rng, *shape) for _ in range(cases)], axis=-1)
    screened, exact = judge([x]), judge([x], screen=False)
    np.testing.assert_array_equal(screened.disagrees, exact.disagrees)
    np.testing.assert_array_equal(screened.low_ess, exact.low_ess)
    # The comparison means something only if the cases fall on both sides.
    assert np.isnan(screened.ess).mean() > 0.15
    assert (exact.disagrees | exact.low_ess).mean() > 0.15


SHAPES = [(16, 500), (4, 1000), (1, 4001), (64, 100)]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_screen_hides_nothing(shape):
    check_screen(shape, 160)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [*SHAPES, (2, 3000), (8, 333)])
def test_the_screen_hides_nothing_in_thousands_of_cases(shape):
    check_screen(shape, 4000)


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_a_chain_that_sticks_at_the_edge_of_a_tail_is_not_cleared(shape):
    rng = np.random.default_rng(4)
    x = with_time(rng, 2.0, (*shape, 200))
    for k, share in enumerate(np.linspace(0.005, 0.02, 200)):
        x[0, 20 : 20 + int(share * x[..., k].size), k] = rng.normal(-1.65, 0.1)
    exact = judge([x], screen=False).low_ess
    assert 0.1 < exact.mean() < 0.9
    np.testing.assert_array_equal(judge([x]).low_ess, exact)


def test_the_screen_hides_nothing_where_an_oscillation_cuts_geyers_sum_short():
    rng = np.random.default_rng(5)
    phase = rng.uniform(0, 2 * np.pi, (16, 1, 100))
    x = with_time(rng, 12, (16, 500, 100))
    x += 2 * np.sin(phase + 2 * np.pi * np.arange(500)[:, None] / 6)
    x[:8] += np.linspace(0, 0.4, 100)
    exact = judge([x], screen=False).disagrees
    assert 0.1 < exact.mean() < 0.9
    np.testing.assert_array_equal(judge([x]).disagrees, exact)


@pytest.mark.parametrize("batches", [12, 32, 33, 256])
def test_the_screen_sums_every_batch(batches):
    draws = 3 * batches + 1
    block = screen.padded_halves([with_time(np.random.default_rng(6), 4, (2, 2 * draws, 3))])
    cuts, _ = screen._cuts(block[..., :draws])
    series = np.array(screen.rounded_ranks(block[..., :draws])[0], float)
    means = series[..., :-1].reshape(4, 3, 4, batches, 3).mean(axis=4)
    expected = 3 * means.var(axis=3, ddof=1).mean(axis=2) / series.var(axis=3, ddof=1).mean(axis=2)
    within, _, between = screen._times(block, cuts, draws, 3)
    np.testing.assert_allclose(within, expected, rtol=1e-10)
    spread = series.mean(axis=3).var(axis=2, ddof=1) / series.var(axis=3, ddof=1).mean(axis=2)
    np.testing.assert_allclose(between, draws * spread, rtol=1e-10)


def test_the_screen_clears_healthy_draws_whatever_their_tails():
    x = with_time(np.random.default_rng(1), 1.5, (16, 500, 10))
    assert np.isnan(judge([x, np.exp(3 * x), np.tan(np.pi * (stats.norm.cdf(x) - 0.5))]).ess).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("draw", [0, 250, 500])
def test_the_screen_passes_nothing_that_is_not_finite(value, draw):
    x = np.random.default_rng(2).normal(size=(16, 501, 2))
    x[3, draw, 1] = value
    assert judge([x]).non_finite.tolist() == [False, True]


def test_values_beyond_float32_are_finite():
    verdict = judge([1e200 * np.random.default_rng(3).normal(size=(4, 1000))])
    assert not (verdict.non_finite | verdict.disagrees | verdict.low_ess).any()


def test_sound_runs_that_a_fixed_limit_would_fail_pass():
    rng = np.random.default_rng(4)
    verdicts = [judge([with_time(rng, 8, (16, 500, 10))], screen=False) for _ in range(30)]
    assert sum((v.rhat > 1.01).any() for v in verdicts) > 20
    assert sum((v.disagrees | v.low_ess).any() for v in verdicts) <= 2


@pytest.mark.parametrize(("time", "shift", "scale"), [(1, 0.8, 1), (8, 1.5, 1), (2, 0, 3)])
def test_one_odd_chain_in_sixteen_is_found(time, shift, scale):
    x = with_time(np.random.default_rng(5), time, (16, 500, 20))
    x[5] = shift + scale * x[5]
    assert judge([x]).disagrees.all()


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "time"), [((16, 500), 1), ((16, 500), 8), ((4, 1000), 4)])
def test_false_alarms_and_power(shape, time):
    """Prints the rates that the manual gives, for runs of ten elements."""
    rng = np.random.default_rng(6)
    verdicts = [judge([with_time(rng, time, (*shape, 10))]) for _ in range(2000)]
    alarms = sum(v.disagrees.any() for v in verdicts)
    power = {}
    for shift in 0.5, 0.75, 1, 1.5:
        x = with_time(rng, time, (*shape, 200))
        x[0] += shift
        power[shift] = float(np.mean([judge([x[..., i]], 10).disagrees for i in range(200)]))
    print(shape, time, "R-hat", alarms, "ESS", sum(v.low_ess.any() for v in verdicts), power)
    assert alarms <= stats.binom.isf(1e-5, 2000, 0.002)
    assert power[1.5] > 0.95
