"""Seeds, budgets, refusals and `mw.compare`."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from known import assert_close, codes
from networks_known import GARDEN
from scipy import special, stats

import mixwell as mw
from mixwell import dist, kernels, support
from mixwell.core.precision import float64
from mixwell.partition import budget
from mixwell.partition.comparison import _different_data
from tests.partition.cases import COIN, coin, unknown_mean_and_precision


def test_a_seed_gives_one_answer_on_any_number_of_threads():
    first = mw.evidence(coin())
    again = mw.evidence(coin(), seed=first.seed, threads=1)
    assert first.estimates == again.estimates
    np.testing.assert_array_equal(first.fit["p"], again.fit["p"])
    assert mw.evidence(coin(), seed=first.seed + 1).log_z != first.log_z


def test_a_result_prints_and_pickles():
    result = pickle.loads(pickle.dumps(mw.evidence(coin(), seed=1)))
    assert str(result).startswith("log Z = -2.5")
    assert "importance" in str(result)
    assert "smc" in str(result)
    assert_close(result.fit.expect(lambda p: p["p"]), 4 / 14, 0.005)


class Clock:
    """Each reading is a hundredth of a second after the last."""

    now = 0.0

    def perf_counter(self):
        self.now += 0.01
        return self.now


def test_time_alone_is_spent_and_a_missed_error_is_a_problem(monkeypatch):
    monkeypatch.setattr(budget, "time", Clock())
    model = coin()
    brief, longer = (mw.evidence(model, method="smc", seconds=s, seed=1) for s in (0.01, 0.1))
    assert longer.log_z.mcse < brief.log_z.mcse
    with pytest.warns(mw.SamplingWarning, match="Within 0.01 seconds"):
        assert codes(mw.evidence(model, error=1e-5, seconds=0.01, seed=1)) == ["imprecise"]


def test_work_has_a_default_limit(monkeypatch):
    monkeypatch.setattr(budget, "_MOST_WORK", 1e9)
    with pytest.warns(mw.SamplingWarning, match="default limit on work"):
        result = mw.evidence(coin(), error=1e-6, seed=1)
    assert result.evaluations < 1e9 / 2000
    assert_close(result.log_z, COIN, 0.005)


def test_a_flat_prior_is_refused():
    @mw.model
    def flat(m):
        m.observe("y", dist.Normal(m.draw("mu", dist.Flat()), 1), 0.0)

    for method in ("auto", "bridge"):
        with pytest.raises(mw.ModelError, match=r"`mu` has a flat prior.*not defined"):
            mw.evidence(flat(), method=method)


@pytest.mark.parametrize(
    ("log_density", "init"),
    [
        (lambda x: -(x[0] ** 2), np.zeros(2)),
        (lambda x: -((x[0] - x[1]) ** 2), np.zeros(2)),
        (mw.BlackBox(lambda x: -np.log1p(x * x) / 2), 0.0),
    ],
    ids=["free", "ridge", "black box"],
)
def test_a_density_with_no_integral_is_refused(log_density, init):
    with pytest.raises(mw.ModelError, match="no integral"):
        mw.evidence(log_density, init, seed=1)


def test_an_error_out_of_all_reach_is_a_problem():
    with pytest.warns(mw.SamplingWarning, match="not to 1e-200"):
        mw.evidence(coin(), error=1e-200, seconds=0.01, seed=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "nested"}, "`method`"),
        ({"error": 0}, "`error` must be a positive"),
        ({"error": [1, [2]]}, "`error` must be a positive"),
        ({"method": "smc", "temperatures": [0, [1]]}, "rising from 0 to 1"),
        ({"method": "smc", "temperatures": [0, 1e-17, 1]}, "magnify rounding"),
        ({"seconds": "1"}, "`seconds` must be a positive"),
        ({"draws": 1000}, "'auto' takes no `draws`"),
        ({"method": "smc", "draws": 1000, "error": 0.1}, "cannot go with `error`"),
        ({"method": "smc", "draws": 10**12}, "at most"),
        ({"method": "smc", "draws": 2**26}, "too many"),
        ({"method": "smc", "temperatures": [0, 0.5]}, "rising from 0 to 1"),
        ({"method": "smc", "temperatures": 1}, "`temperatures`"),
        ({"method": "bridge", "fit": {"p": [0.5]}}, "result of `mw.sample`"),
        ({"method": "transitions", "kernel": kernels.NUTS()}, "`Gibbs` or `Metropolis`"),
        ({"method": "transitions", "kernel": kernels.Gibbs(scan="random")}, "has no density"),
        ({"reference": "posterior"}, "`reference`"),
        ({"reference": coin(4)}, "use `mw.compare`"),
        ({"reference": {"q": dist.Beta(1, 1)}}, "for each of"),
        ({"reference": dist.Beta(np.ones(2), 1)}, "has shape"),
        ({"reference": dist.Poisson(1)}, "not the kind of value"),
        ({"reference": dist.Uniform(0, 0.3)}, "zero in places"),
        ({"given": {"p": "yes"}}, "is for a network"),
        ({"kernel": kernels.Gibbs({"p": lambda p: dist.Beta(4, 10)})}, "other temperatures"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(mw.ArgumentError, match=message):
        mw.evidence(coin(), seed=1, **options)


def test_what_a_network_and_a_bare_density_cannot_do():
    with pytest.raises(mw.ArgumentError, match="methods for a network"):
        mw.evidence(GARDEN, method="bridge")
    with pytest.raises(mw.ArgumentError, match="network takes no `init`"):
        mw.evidence(GARDEN, {"mud": "yes"})
    with pytest.raises(mw.ArgumentError, match="bare density, which has none"):
        mw.evidence(lambda x: jnp.log(x) - x, 1.0, support=support.positive, reference="prior")


def test_a_fit_of_something_else_is_refused():
    fit = mw.sample(coin(), seed=1)
    with pytest.raises(mw.ArgumentError, match="same model and the same data"):
        mw.evidence(coin(4), method="bridge", fit=fit)
    with pytest.raises(mw.ArgumentError, match="lacks `tau`"):
        mw.evidence(unknown_mean_and_precision(), method="bridge", fit=fit)


@mw.model
def leaning(m, a, b, heads=3):
    m.observe("heads", dist.Binomial(12, m.draw("p", dist.Beta(a, b))), heads)


PRIORS = {"any": (1.0, 1.0), "fair": (20.0, 20.0), "tails": (2.0, 6.0)}
EXACT = {name: stats.betabinom(12, *prior).logpmf(3) for name, prior in PRIORS.items()}
RIVALS = {name: leaning(*prior) for name, prior in PRIORS.items()}


def test_compare_gives_factors_and_probabilities():
    result = mw.compare(RIVALS, prior={"any": 1, "fair": 8, "tails": 1}, seed=1)
    log_factor = EXACT["tails"] - EXACT["any"]
    assert_close(result.log_bayes_factor("tails", "any"), log_factor, 0.015)
    assert_close(result.bayes_factor("tails", "any"), np.exp(log_factor), 0.03)
    chances = special.softmax(np.log([1, 8, 1]) + list(EXACT.values()))
    for name, chance in zip(PRIORS, chances, strict=True):
        assert_close(result.probabilities[name], chance, 0.005)
    assert result.best == "fair"
    assert "against 'fair'" in str(result)
    with pytest.raises(KeyError, match="tails"):
        result.bayes_factor("tail", "any")


@mw.model
def exactly(m, p):
    m.observe("heads", dist.Binomial(12, p), 3)


def test_a_point_null_has_its_likelihood_for_evidence():
    null = stats.binom(12, 0.5).logpmf(3)
    assert mw.evidence(exactly(0.5), method="bridge").log_z[:2] == pytest.approx((null, 0))
    result = mw.compare({"null": exactly(0.5), "any": coin()}, seed=1)
    assert_close(result.log_bayes_factor("null", "any"), null - COIN, 0.01)
    with pytest.raises(mw.MixwellError) as caught:
        mw.compare({"never": exactly(0.0), "any": coin()}, seed=1)
    assert "'never'" in caught.value.__notes__[0]


@pytest.mark.thorough
def test_the_errors_of_probabilities_are_their_spread():
    options = {"method": "importance", "reference": "prior", "draws": 1000}
    runs = [mw.compare(RIVALS, seed=seed, **options).probabilities["tails"] for seed in range(60)]
    values, errors, _ = np.transpose(runs)
    assert values.std(ddof=1) == pytest.approx(errors.mean(), rel=0.4)


def test_compare_reports_models_of_different_data():
    with pytest.warns(mw.SamplingWarning, match="observe different values"):
        result = mw.compare({"a": leaning(1.0, 1.0), "b": leaning(1.0, 1.0, heads=4)}, seed=1)
    assert codes(result) == ["different_data"]


@mw.model
def paired(m, table, joint, missing):
    mean = m.draw("mean", dist.Normal(0, 1), shape=2)
    family = dist.MultivariateNormal(mean, cov=np.eye(2)) if joint else dist.Normal(mean, 1)
    m.observe("table", family, table, missing=missing)


@float64
def test_compare_looks_at_the_values_that_are_in_the_likelihood():
    table = np.array([[1, 0], [np.nan, 1], [0, 1], [1, 1]])
    moved = np.array([[1, 0], [1, 1], [0, 1], [1, np.nan]])

    def differs(*other):
        return bool(_different_data({"a": paired(table, False, "drop"), "b": paired(*other)}))

    assert differs(table, True, "drop") and differs(moved, False, "drop")
    assert not differs(table, True, "impute") and not differs(table[::-1], False, "drop")


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([coin(), coin()], {}, "by name"),
        ({"a": coin()}, {}, "two or more"),
        ({"a": coin(), "b": lambda x: -x * x}, {}, "'b' is not a model"),
        (RIVALS, {"prior": {"any": 1}}, "positive weight to each"),
        (RIVALS, {"prior": dict.fromkeys(RIVALS, 0)}, "positive weight to each"),
        (RIVALS, {"prior": dict.fromkeys(RIVALS, (1, 2))}, "positive weight to each"),
    ],
)
def test_compare_refuses(models, options, message):
    with pytest.raises(mw.ArgumentError, match=message):
        mw.compare(models, **options)


@pytest.mark.parametrize("method", ["auto", "bridge"])
def test_a_prior_that_is_nearly_all_cut_away_is_refused(method):
    @mw.model
    def far(m):
        centre = m.draw("centre", dist.Normal(0, 1))
        x = m.draw("x", dist.Normal(centre, 1), support=support.above(8))
        m.observe("y", dist.Normal(x, 1), 8.0)

    with pytest.raises(mw.ModelError, match="too few to normalise"):
        mw.evidence(far(), method=method, seed=1)
