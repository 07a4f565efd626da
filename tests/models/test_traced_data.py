"""A model that takes another branch for a tracer than for its data has a problem."""

import contextlib
import dataclasses
import functools
import numbers
import types
import weakref
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from distribution_cases import OTHERS, SINGLE

import mixwell as mw
from mixwell import dist
from mixwell.core import forks
from mixwell.core.precision import float64
from mixwell.models import make_target, plain_data
from mixwell.models.forward import Simulation
from mixwell.models.introspection import Risk, risk_of

NUMBER = int | float
ONES = np.ones(3)


def if_float(x):
    return x if isinstance(x, float) else -1.0


def by_match(x):
    match x:
        case float():
            return x
    return -1.0


def by_except(x):
    try:
        return float(x)
    except TypeError:
        return -1.0


def by_suppress(x):
    with contextlib.suppress(TypeError):
        return float(x)
    return -1.0


def by_import(x):
    from numbers import Real

    return x if isinstance(x, Real) else -1.0


@functools.singledispatch
def by_dispatch(x):
    return -1.0


by_dispatch.register(float, lambda x: x)


class Base:
    @staticmethod
    def read(x):
        return if_float(x)


class Reader(Base):
    def __call__(self, x):
        return self.read(x)


@dataclasses.dataclass(slots=True)
class Slots:
    read: object


HELPERS = types.ModuleType("helpers")
HELPERS.read = if_float
SPACE, SLOTS = types.SimpleNamespace(read=if_float), Slots(if_float)
READERS = {"plain": [if_float]}

RULES = {
    "isinstance": (if_float, 2.5),
    "tuple of types": (lambda x: x if isinstance(x, (int, float)) else -1.0, 2.5),
    "named union": (lambda x: x if isinstance(x, NUMBER) else -1.0, 2.5),
    "abstract class": (lambda x: x if isinstance(x, numbers.Real) else -1.0, 2.5),
    "type": (lambda x: x if type(x) is float else -1.0, 2.5),
    "isscalar": (lambda x: x if np.isscalar(x) else -1.0, 2.5),
    "match": (by_match, 2.5),
    "except": (by_except, 2.5),
    "suppress": (by_suppress, 2.5),
    "import": (by_import, 2.5),
    "dispatch": (by_dispatch, 2.5),
    "comprehension": (lambda x: sum(v for v in [x] if isinstance(v, float)) + 0.0, 2.5),
    "module": (lambda x: HELPERS.read(x), 2.5),
    "container": (lambda x: READERS["plain"][0](x), 2.5),
    "default": (lambda x, read=if_float: read(x), 2.5),
    "partial": (functools.partial(if_float), 2.5),
    "object": (Reader(), 2.5),
    "method": (Reader().__call__, 2.5),
    "has a length": (lambda x: -1.0 if hasattr(x, "__len__") else x, 2.5),
    "class": (lambda x: x if x.__class__ is float else -1.0, 2.5),
    "namespace": (lambda x: SPACE.read(x), 2.5),
    "slots": (lambda x: SLOTS.read(x), 2.5),
    "element": (lambda y: if_float(y[0]), 2.5 * ONES),
    "ndarray": (lambda y: y[0] if isinstance(y, np.ndarray) else -1.0, 2.5 * ONES),
    "array_equal": (lambda y: 2.5 * np.array_equal(y, ONES), ONES),
    "array_equiv": (lambda y: 2.5 * np.array_equiv(y, 1), ONES),
}


def centred(rule):
    return mw.model(lambda m, data: m.draw("x", dist.Normal(rule(data), 1)))


@mw.model
def handed(m, data, rule):
    m.draw("x", dist.Normal(rule(data), 1))


def codes(result):
    return [problem.code for problem in result.problems]


@pytest.mark.parametrize(("rule", "data"), RULES.values(), ids=RULES)
def test_a_branch_that_a_tracer_misses_is_a_problem(rule, data):
    assert rule(data) == 2.5
    bare = make_target(lambda x, d: dist.Normal(rule(d), 1).log_density(x), 0.0, data=data)
    for target in make_target(centred(rule)(data)), make_target(handed(data, rule)), bare:
        assert codes(target) == ["traced_data"]


@mw.model
def capped(m, cap):
    x = m.draw("x", dist.Normal(0, 10))
    m.keep("y", jnp.minimum(x, cap) if isinstance(cap, float) else x)


@mw.model
def refusing(m, scale):
    if isinstance(scale, float) and scale > 1:
        raise ValueError("too wide")
    m.draw("x", dist.Normal(0, scale))


@mw.model
def level(m, y, noise):
    if not isinstance(noise, float):
        noise = m.draw("noise", dist.HalfNormal(1))
    m.observe("y", dist.Normal(m.draw("mu", dist.Normal(0, 1)), noise), y)


@mw.model
def tails(m, scale):
    m.draw("x", (dist.Normal if isinstance(scale, float) else dist.Cauchy)(0, scale))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (level(ONES, 2.0), "declares ['mu', 'y'], and not ['noise', 'mu', 'y']"),
        (capped(0.9), "`y` is different"),
        (tails(1.0), "`x` is different"),
        (refusing(2.0), "ValueError (too wide)"),
        (mw.model(lambda m, p: m.draw(f"q{p}", dist.Normal(p, 1)))(0.9), "['q0.9']"),
    ],
)
def test_the_problem_says_what_differs(model, words):
    (problem,) = make_target(model).problems
    assert words in problem.message


@mw.model
def careful(m, y, group, scale, link="identity"):
    assert isinstance(link, str)
    weights = m.draw("weights", dist.Dirichlet(np.ones(3)))
    label = m.draw("label", dist.Categorical(weights))
    spread = m.draw("spread", dist.Uniform(0, scale.clip(0.1) * y.std()))
    m.observe("y", dist.Normal((y - y.mean()).sum() + weights[group] + label, spread), y)


def test_a_harmless_test_changes_nothing():
    first, second = (make_target(careful(k * np.arange(3) / 7, [0, 2, 1], k)) for k in (1.0, 1e6))
    assert first.problems == second.problems == [] and first.key == second.key
    with pytest.raises(mw.DataError, match="subtract 1"):
        make_target(careful(np.arange(3.0), [1, 2, 3], 1.0))


FAMILIES = {name: case.make(*case.arguments) for name, case in SINGLE.items()} | OTHERS


@pytest.mark.thorough
@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@float64
def test_every_family_is_compared_and_gives_no_false_alarm(family):
    leaves, structure = jax.tree.flatten(family)

    @mw.model
    def simulated(m, leaves, number, rule):
        m.observe("y", jax.tree.unflatten(structure, leaves), None)
        m.keep("kept", rule(number))

    for rule, expected in ((lambda x: 0 * if_float(x), []), (if_float, ["traced_data"])):
        simulation = Simulation(simulated(tuple(leaves), 2.5, rule), {})
        assert [problem.code for problem in simulation.problems()] == expected


def test_a_forked_process_makes_no_comparison(monkeypatch):
    monkeypatch.setattr(forks, "forked", True)
    monkeypatch.delattr(plain_data, "_difference")
    assert make_target(centred(if_float)(2.5)).problems == []


def test_other_models_are_not_run_again():
    def rule(y):
        with np.errstate(all="ignore"):
            return dist.Normal(jnp.mean(y.astype(float)) * np.log(2), 1)

    assert risk_of(rule, {"y": [0.5] * 10_000}) is Risk.NONE


def test_reading_a_model_runs_none_of_its_objects():
    odd = [weakref.proxy(Base()), mock.Mock(spec=dict)]
    assert make_target(centred(lambda x: x * len(odd))(1.0)).problems == []


@pytest.mark.parametrize("call", [mw.sample, functools.partial(mw.draw, n=5)])
def test_the_user_is_warned(call):
    with pytest.warns(mw.SamplingWarning, match="traced_data"):
        call(centred(if_float)(2.5), seed=1)


def test_each_data_set_is_checked_where_values_matter():
    model = centred(lambda y: y[0] * np.array_equal(y, ONES))
    with pytest.warns(mw.SamplingWarning, match="traced_data"):
        fits = mw.sample_many([model(k * ONES) for k in (0, 1, 2)], seed=1)
    assert [codes(fit) for fit in fits] == [[], ["traced_data"], []]


def test_data_sets_that_share_a_trace_share_its_problem():
    model = centred(if_float)
    with pytest.warns(mw.SamplingWarning, match="traced_data"):
        fits = mw.sample_many([model(x) for x in (1.0, 2.0)], seed=1)
    assert [codes(fit) for fit in fits] == [["traced_data"]] * 2
