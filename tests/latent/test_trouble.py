"""What EM reports, and what it refuses."""

import jax.numpy as jnp
import numpy as np
import pytest

import mixwell as mw
from mixwell import dist
from tests.known import codes
from tests.latent import cases
from tests.latent.cases import COUNTS, ONE_WAY, grouped, linkage, one_way, scale

Y = np.random.default_rng(0).normal(1, 1.5, 29)
BOTH_METHODS = pytest.mark.parametrize(
    "method", ["mcem", pytest.param("stochastic", marks=pytest.mark.slow)]
)


def troubled(code, text, model, names, seed=1, **options):
    with pytest.warns(mw.SamplingWarning, match=text) as warned:
        result = mw.em(model, names, seed=seed, **options)
    assert codes(result) == [code]
    assert [warning.filename for warning in warned] == [__file__]
    assert f"[{code}]" in repr(result)
    assert np.isnan(list(result.mcse.values())).all()
    assert code == "not_converged" or np.isnan(list(result.standard_errors.values())).all()
    return result


def noisy(m, centre):
    u = m.draw("u", dist.Normal(centre, 1), shape=len(Y))
    m.observe("y", dist.Normal(u, 1), Y)
    return u


@BOTH_METHODS
def test_too_few_iterations(method):
    options = {"max_iterations": 2, "init": {"mu": 5.0}, "method": method}
    result = troubled("not_converged", "max_iterations", one_way(grouped(1)), ONE_WAY, **options)
    assert len(result.trace) == 2
    assert codes(mw.em(one_way(grouped(1)), ONE_WAY, init=result.params, seed=1)) == []


@BOTH_METHODS
@pytest.mark.parametrize("most", [128, 1000, 20_000])
def test_too_few_draws(most, method):
    options = {"max_draws": most, "error": 0.002, "method": method}
    result = troubled("not_converged", "max_draws", one_way(grouped(1)), ONE_WAY, **options)
    assert max(each.draws for each in result.trace if each.step != "average") <= most


@BOTH_METHODS
def test_a_probability_at_its_bound(method):
    model = linkage(np.array([20, 18, 20, 0]))
    assert troubled("boundary", "`theta`", model, "theta", method=method).params["theta"] < 0.01


@BOTH_METHODS
def test_a_variance_at_zero(method):
    troubled("boundary", "`tau`", one_way(grouped(0.2)), ONE_WAY, max_draws=20_000, method=method)


@pytest.mark.thorough
def test_a_variance_that_starts_near_zero():
    init = {"mu": 0.0, "tau": 0.05, "sigma": 0.9}
    troubled("boundary", "`tau`", one_way(grouped(0.2)), ONE_WAY, max_draws=20_000, init=init)


@pytest.mark.thorough
def test_a_variance_that_stalls_far_under_its_maximum_is_not_at_a_bound():
    options = {"max_draws": 20_000, "init": {"mu": 0.0, "tau": 1e-3, "sigma": 1.3}}
    with pytest.warns(mw.SamplingWarning):
        result = mw.em(one_way(grouped(1)), ONE_WAY, seed=1, **options)
    assert "boundary" not in codes(result)


@BOTH_METHODS
def test_only_a_sum_is_identified(method):
    @mw.model
    def ridge(m):
        noisy(m, m.draw("a", dist.Flat()) + m.draw("b", dist.Flat()))

    options = {"max_draws": 20_000, "method": method}
    params = troubled("not_identified", "`a`, `b`", ridge(), ["a", "b"], **options).params
    assert params["a"] + params["b"] == pytest.approx(Y.mean(), abs=0.05)


@pytest.mark.slow
@BOTH_METHODS
def test_two_variances_that_only_the_complete_data_tell_apart(method):
    troubled("not_identified", "positive definite", one_way(Y[:, None]), ONE_WAY, method=method)


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["mcem", "stochastic"])
def test_a_ridge_that_ends_at_a_bound_is_no_maximum_there(method):
    model, options = one_way(Y[:, None]), {"max_draws": 20_000, "method": method}
    for seed in range(1, 6):
        troubled("not_identified", "about `tau`, `sigma` is", model, ONE_WAY, seed, **options)


@pytest.mark.thorough
def test_two_observations_of_each_group_tell_a_bound_from_a_ridge():
    troubled("boundary", "`tau`", one_way(grouped(0.4, shape=(30, 2))), ONE_WAY, max_draws=20_000)


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["mcem", "stochastic"])
@pytest.mark.parametrize("most", [20_000, pytest.param(None, marks=pytest.mark.slow)])
def test_separated_classes(most, method):
    @mw.model
    def separated(m):
        slope, u = m.draw("slope", dist.Flat()), m.draw("u", dist.Normal(0, 1), shape=4)
        m.observe("y", dist.Bernoulli(logits=slope * np.array([-2, -1, 1, 2]) + u), [0, 0, 1, 1])

    options = {"max_draws": most, "method": method}
    for seed in range(1, 6):
        troubled("not_identified", "rises for ever", separated(), "slope", seed, **options)


@BOTH_METHODS
def test_latent_modes_that_the_chains_cannot_cross(method):
    @mw.model
    def two_roots(m):
        a = m.draw("a", dist.Flat())
        m.observe("square", dist.Normal(m.draw("u", dist.Normal(a, 3)) ** 2, 0.1), 4.0)
        m.observe("direct", dist.Normal(a, 1), 1.0)

    troubled("not_mixing", "separate modes", two_roots(), "a", max_draws=20_000, method=method)


@pytest.mark.thorough
@pytest.mark.parametrize("step", [0.02, pytest.param(-np.inf, marks=pytest.mark.slow)])
def test_a_jump_that_no_gradient_shows(step):
    @mw.model
    def stepped(m, step):
        mu = m.draw("mu", dist.Flat())
        m.factor("step", jnp.where(noisy(m, mu)[0] < mu, 0.0, step))

    troubled("irregular", "jump", stepped(step), "mu", error=0.02)


@pytest.mark.parametrize("unit", [1, 1e4])
def test_a_maximum_at_a_kink(unit):
    @mw.model
    def median(m):
        m.observe("y", dist.Laplace(m.draw("mu", dist.Flat()), unit), unit * Y)

    assert len(troubled("irregular", "kink", median(), "mu").trace) < 100


@pytest.mark.slow
@BOTH_METHODS
def test_a_mode_at_the_kink_of_a_prior(method):
    @mw.model
    def lasso(m):
        noisy(m, m.draw("mu", dist.Laplace(0, 0.02)))

    troubled("irregular", "kink", lasso(), "mu", method=method)


@pytest.mark.slow
def test_a_parameter_that_bounds_the_data():
    @mw.model
    def bounded(m):
        m.observe("y", dist.Uniform(0, scale(m, "top")), np.abs(Y))

    troubled("irregular", "bound", bounded(), "top")


@pytest.mark.parametrize("function", [mw.em, mw.augment])
def test_only_a_traced_model_will_do(function):
    @mw.model
    def boxed(m):
        u = m.draw("u", dist.Normal(m.draw("mu", dist.Normal(0, 1)), 1))
        m.factor("outside", mw.BlackBox(lambda x: -np.square(x))(u))

    with pytest.raises(mw.ModelError, match=r"BlackBox` in `outside`"):
        function(boxed(), "mu")
    for target in (lambda x: -x * x, mw.BlackBox(lambda x: -x * x)):
        with pytest.raises(mw.ArgumentError, match="takes a model"):
            function(target, "x")
    with pytest.raises(mw.MixwellError, match="linkage"):
        function(linkage, "theta")


@pytest.mark.parametrize(
    "latent",
    [
        lambda top: {"distribution": dist.Uniform(0, top)},
        lambda top: {"distribution": dist.Truncated(dist.Normal(0, 1), high=top)},
        lambda top: {"distribution": dist.Normal(0, 1), "support": mw.support.below(2 * top)},
    ],
)
def test_a_bound_between_parameters_and_latent_variables_is_refused(latent):
    @mw.model
    def bounded(m):
        m.observe("y", dist.Normal(m.draw("u", **latent(scale(m, "top"))), 1), 0.5)

    with pytest.raises(mw.ModelError, match="estimated `top` sets a bound of the latent `u`"):
        mw.em(bounded(), "top")
    with pytest.raises(mw.ModelError, match="latent `top` sets a bound of the estimated `u`"):
        mw.em(bounded(), "u")


def test_a_parameter_with_one_possible_value_is_refused():
    @mw.model
    def one_component(m):
        m.draw("shares", dist.Dirichlet(np.ones(1)))
        m.observe("y", dist.Normal(m.draw("u", dist.Normal(0, 1)), 1), 0.5)

    with pytest.raises(mw.ModelError, match="nothing to estimate: `shares`"):
        mw.em(one_component(), "shares")


def test_a_discrete_parameter_is_refused():
    with pytest.raises(mw.ModelError, match="`z` is discrete"):
        mw.em(linkage(COUNTS), ["theta", "z"])


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"estimate": ["thetta"]}, "thetta"),
        ({"estimate": ["counts"]}, "counts"),
        ({"estimate": []}, "estimate"),
        ({"method": "exact"}, "method"),
        ({"error": 0}, "error"),
        ({"error": "small"}, "error"),
        ({"draws": 0}, "draws"),
        ({"max_draws": 10}, "max_draws"),
        ({"max_iterations": 1.5}, "max_iterations"),
        ({"init": 0.5}, "init"),
        ({"init": {"theta": 1.5}}, "theta"),
        ({"init": {"theta": [0.5, 0.5]}}, "theta"),
        ({"init": {"theta": 0.5, "other": 1}}, "other"),
        ({"kernel": "slice"}, "kernel"),
        ({"kernel": mw.kernels.NUTS(), "init": {"theta": 0.5}}, "`z` is discrete"),
        ({"kernel": mw.kernels.On("theta", mw.kernels.Slice())}, "theta"),
    ],
    ids=str,
)
def test_bad_arguments(arguments, text):
    with pytest.raises(mw.MixwellError, match=text):
        mw.em(cases.linkage(COUNTS), **{"estimate": "theta", "seed": 1} | arguments)
