"""Rejection sampling, and the chapter's figures for it."""

import jax.numpy as jnp
import numpy as np
import pytest
from known import MOST_ERRORS, assert_covers, assert_follows, codes
from scipy import optimize, special, stats

import mixwell as mw
from mixwell import direct, dist


def gamma(a):
    return lambda x: (a - 1) * jnp.log(x) - x - special.gammaln(a)


def assert_rate(drawn, rate, rounding=0.0):
    error = rate * np.sqrt((1 - rate) / len(drawn.values))
    assert abs(drawn.acceptance - rate) < MOST_ERRORS * error + rounding


def searched(*arguments, **options):
    with pytest.warns(mw.SamplingWarning, match="not proved"):
        drawn = direct.rejection(*arguments, seed=1, **options)
    assert codes(drawn) == ["unproved_envelope"]
    return drawn


@pytest.mark.parametrize(("a", "rate"), [(10, 0.554), (3, 0.526)])
def test_a_gamma_under_a_cauchy(a, rate):
    scale = np.sqrt(2 * a - 1)
    log_k = stats.gamma(a).logpdf(a - 1) + np.log(np.pi * scale)
    drawn = direct.rejection(gamma(a), dist.Cauchy(a - 1, scale), 400_000, log_k=log_k, seed=1)
    assert_follows(drawn, stats.gamma(a).cdf)
    assert_rate(drawn, rate, 5e-4)


def test_the_search_finds_the_least_k():
    drawn = searched(gamma(10), dist.Cauchy(9, 19**0.5), 10)
    assert np.exp(drawn.log_k) / (np.pi * 19**0.5) == pytest.approx(0.13176, rel=2e-3)


@pytest.mark.parametrize(("a", "rate"), [(10, 0.646), (3, 0.615)])
def test_the_best_cauchy(a, rate):
    x = np.linspace(1e-3, 60, 6000)
    best = optimize.minimize(
        lambda p: np.max(stats.gamma(a).logpdf(x) - stats.cauchy.logpdf(x, *p)),
        [a - 1, a**0.5],
        method="Nelder-Mead",
    )
    assert_rate(searched(gamma(a), dist.Cauchy(*best.x), 400_000), rate, 1.2e-3)


def standard(x):
    return -jnp.sum(x**2) / 2 - x.size * np.log(2 * np.pi) / 2


@pytest.mark.thorough
def test_a_thousand_dimensions():
    wider, log_k = dist.Normal(np.zeros(1000), 1.01), 1000 * np.log(1.01)
    drawn = direct.rejection(standard, wider, 15, log_k=log_k, seed=1)
    assert stats.gamma(15).ppf(1e-5) < drawn.tries / 20_959 < stats.gamma(15).isf(1e-5)
    assert_follows(drawn, "norm")


def test_a_search_in_many_dimensions():
    drawn = searched(standard, dist.Normal(np.zeros(50), 1.05), 2000)
    assert drawn.log_k == pytest.approx(50 * np.log(1.05), abs=2e-3)
    assert_follows((drawn.values**2).sum(axis=1), stats.chi2(50).cdf)


def test_integers_and_plain_python():
    drawn = searched(lambda k: stats.binom.logpmf(int(k), 4, 0.3), dist.Poisson(1.5), 2000)
    expected = 2000 * stats.binom.pmf(range(5), 4, 0.3)
    assert stats.chisquare(np.bincount(drawn.values, minlength=5), expected).pvalue > 1e-5


def test_the_normalisers_error_covers():
    def estimate(seed):
        return direct.rejection(semicircle, dist.Uniform(-1, 1), 500, log_k=1.0, seed=seed).log_z

    def semicircle(x):
        return np.log1p(-(x**2)) / 2

    assert_covers([estimate(seed) for seed in range(200)], np.log(np.pi / 2))


@pytest.mark.parametrize(
    ("proposal", "log_k", "message"),
    [
        (dist.Normal(0, 2), 0.69, "above the envelope"),
        (dist.Normal(0, 0.5), 6.0, "above the envelope"),
        (dist.Normal(0, 0.5), None, "tails must be at least as heavy"),
        (dist.Normal(np.zeros(100), 2), 100 * np.log(2), "hopeless"),
        (dist.Normal(0, 2), np.nan, "finite number"),
        (stats.norm(), 1.0, "from `mixwell.dist`"),
    ],
)
def test_what_cannot_work(proposal, log_k, message):
    with pytest.raises(mw.MixwellError, match=message):
        direct.rejection(standard, proposal, 1000, log_k=log_k, seed=1)


def test_mass_beyond_the_proposal_is_reported():
    with pytest.warns(mw.SamplingWarning, match="proposal_support"):
        direct.rejection(standard, dist.Exponential(1), 100, log_k=0.0, seed=1)


@pytest.mark.parametrize("kind", ["simplex", "covariance"])
def test_the_search_finds_the_bound_on_a_constrained_support(kind):
    if kind == "simplex":
        counts = np.array([4.0, 2, 6, 3, 3])
        target, proposal = dist.Dirichlet(counts), dist.Dirichlet(np.ones(5))
        peak = (counts - 1) / (counts - 1).sum()
        exact = stats.dirichlet(counts).logpdf(peak) - special.gammaln(5)
    else:
        target, proposal = dist.Wishart(6, np.eye(2)), dist.Wishart(4, 2 * np.eye(2))
        peak = 4 * np.eye(2)  # The ratio is det(x) * exp(-trace(x) / 4).
        exact = stats.wishart(6, np.eye(2)).logpdf(peak) - stats.wishart(4, peak / 2).logpdf(peak)
    drawn = searched(target.log_prob, proposal, 10_000)
    assert exact <= drawn.log_k < exact + 0.002
