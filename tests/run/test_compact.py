"""The fits of `mw.sample_many` take less memory, and act as if they held every array."""

import copy
import gc
import itertools
import pickle
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
from runs import Y, assert_same, schools

import mixwell as mw
from mixwell import dist, engine
from mixwell.engine import machine, native
from mixwell.run import remaking
from mixwell.run.compact import Remade, narrowed, widened

pytestmark = pytest.mark.filterwarnings("ignore::mixwell.SamplingWarning")


@pytest.fixture
def pair():
    """A fit that computes its values when they are read, and the same fit held whole."""
    (fit,) = mw.sample_many([schools()], seed=1, draws=100)
    assert isinstance(fit._values, Remade)
    return fit, mw.sample(schools(), seed=fit.seed, draws=100)


def test_fits_take_little_over_half_of_their_arrays_even_once_read():
    models = [schools(Y + k) for k in range(40)]  # Enough that the last one read hardly counts.
    mw.sample_many(models[:2], seed=1).to_pandas("mu")  # What is imported must not count.
    tracemalloc.start()
    fits = mw.sample_many(models, seed=1)
    fits.to_pandas("mu")
    whole = sum(x.nbytes for fit in fits for x in fit.values())
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    whole += sum(x.nbytes for fit in fits for x in fit.stats.values())
    assert held < 0.7 * whole


@pytest.mark.parametrize(
    ("rows", "size"),
    [
        ([[3, 3, 3], [-4, -4, -4]], 16),
        ([[0, 255, 0], [1, 1, 1]], 6),
        ([[0, 256, 0], [1, 1, 1]], 12),
        ([[0, 2**32, 0], [1, 1, 1]], 48),
        ([[0, -1, 0], [1, 1, 1]], 48),
        ([[0.0, 0.0, 0.0], [0.0, -0.0, 0.0]], 48),
        ([[np.nan] * 3, [0.5] * 3], 16),
        ([[False] * 3, [False, True, False]], 6),
    ],
)
def test_a_statistic_comes_back_bit_for_bit(rows, size):
    array = np.array(rows)
    found = widened(*(short := narrowed(array)))
    assert short[0].nbytes == size and found.flags.writeable
    assert (found.dtype, found.shape, found.tobytes()) == (array.dtype, (2, 3), array.tobytes())


def test_an_array_is_one_object_while_in_use_and_is_then_let_go(pair):
    fit, _ = pair
    view = fit["theta"][0].T
    array = weakref.ref(fit["theta"])
    assert array() is fit["theta"] and np.shares_memory(view, fit["theta"])
    del view
    behind = weakref.ref(fit._values._made["theta"])
    assert array() is None and fit["mu"].shape == (16, 100) and behind() is None


def test_reading_element_by_element_makes_few_arrays(pair):
    fit, whole = pair
    assert "theta[8]" in repr(fit) and not any(fit._values._makings.values())
    assert [fit["z"][0, k, 0] for k in range(100)] == list(whole["z"][0, :, 0])
    found = [fit["mu"][0, k] * fit["tau"][0, k] for k in range(100)]
    assert found == list(whole["mu"][0] * whole["tau"][0])
    assert fit._values._makings == {"mu": 32, "tau": 32, "z": 1, "theta": 0}


def test_threads_that_write_to_one_variable_lose_nothing():
    def blank(fit, chain):
        fit["theta"][chain] = 0

    fits = mw.sample_many([schools()] * 40, seed=1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(blank, *zip(*itertools.product(fits, range(16)), strict=True)))
    assert not any(fit["theta"].any() for fit in fits)


def test_letting_go_of_an_array_runs_no_code_that_could_swallow_ctrl_c(pair):
    array, calls = pair[0]["theta"], []
    sys.setprofile(lambda frame, event, _: calls.append(event))
    del array
    sys.setprofile(None)
    assert "call" not in calls


def test_reading_needs_no_thread_and_a_slight_variable_no_program(monkeypatch):
    """No thread can be started once Python has begun to exit, where a user may yet save fits."""

    @mw.model
    def chances(m, x):
        scale = m.draw("scale", dist.Gamma(3, 2))
        m.keep("p", 1 / (1 + jnp.exp(scale * x)))

    x = np.linspace(-1, 1, 100)
    (fit,) = mw.sample_many([chances(x)], seed=1)
    monkeypatch.setattr(native, "_workers", None)
    gc.collect()  # Or the read would look at what the fits of other tests have lent.
    with monkeypatch.context() as patch:
        patch.setattr(remaking, "_computed", None)
        scale = fit["scale"]
    assert isinstance(fit._values, Remade)
    np.testing.assert_allclose(fit["p"], 1 / (1 + np.exp(scale[..., None] * x)))


def test_what_is_written_stays_and_changes_no_other_variable(pair):
    for each in pair:
        each["mu"][...] *= -1
        each["theta"].sort(axis=-1)
        late = each["tau"][3]
        gc.collect()
        late[5] = 7.0
        del late
        each.stats["n_steps"][0, 0] = -1
        each.stats["own"] = each["mu"] + 1
    assert_same(*pair)
    assert pair[0]["tau"][3, 5] == 7 and pair[0].stats["n_steps"][0, 0] == -1
    assert_same(pickle.loads(pickle.dumps(pair[0])), pair[1])


def test_a_change_of_one_bit_stays_and_an_untouched_nan_is_no_change():
    made = np.array([0.0, np.nan])
    arrays = Remade({"touched": (2,), "untouched": (2,)}, lambda _: made.copy())
    arrays["touched"][0] = -0.0
    assert np.isnan(arrays["untouched"][1])
    assert np.signbit(arrays["touched"][0]) and list(arrays._held) == ["touched"]


@pytest.mark.parametrize("other", ["theta", "tau"])
def test_a_loop_that_reads_many_fits_computes_each_once(other):
    fits = mw.sample_many([schools(Y + k) for k in range(6)], seed=1, draws=100)
    gc.collect()
    remaking._computed.cache_clear()
    for fit in fits:
        theta = fit["theta"]  # It is still in use while the next is read.
        assert fit[other].shape[:2] == theta.shape[:2]
    assert remaking._computed.cache_info().misses == len(fits)


def test_it_is_saved_copied_and_resumed_as_a_whole_one_is(pair, tmp_path):
    fit, whole = pair
    pickled = pickle.dumps(fit)
    assert b"mixwell.engine" not in pickled and b"mixwell.run.compact" not in pickled
    fit.save(tmp_path / "fit.nc")
    longer = mw.resume(whole, schools(), draws=120)
    for each in fit, pickle.loads(pickled), copy.deepcopy(fit), mw.load(tmp_path / "fit.nc"):
        assert_same(each, whole)
        again = mw.resume(each, schools(), draws=120)
        assert_same(again, longer)
        np.testing.assert_array_equal(again.log_likelihood()["y"], longer.log_likelihood()["y"])
    np.testing.assert_array_equal(fit.log_likelihood()["y"], whole.log_likelihood()["y"])
    assert str(fit.summary()) == str(whole.summary())


def test_values_of_every_type_outlast_changes_to_the_data():
    captured = np.arange(5.0)

    @mw.model
    def varied(m, y):
        k = m.draw("k", dist.Binomial(4, 0.5))
        sd = m.draw("sd", dist.Gamma(3, 2))
        m.keep("shifted", y * sd + captured[: len(y)])
        m.keep("above", y > sd)
        m.keep("counts", k + jnp.arange(3))
        m.keep("none", jnp.zeros(0) * sd)
        m.observe("y", dist.Normal(k, sd), y)

    y = np.array([1.0, 2.5, 0.5, 3.0, 2.0])
    (fit,) = mw.sample_many([varied(y)], seed=1, draws=50)
    whole = mw.sample(varied(y), seed=fit.seed, draws=50)
    y[:], captured[:], fit.observed["y"][:] = 0, 0, 0
    assert isinstance(fit._values, Remade)
    assert_same(fit, whole)
    assert [x.dtype for x in fit.values()] == [x.dtype for x in whole.values()]


def test_machine_code_is_refused_by_another_cpu(monkeypatch):
    program = engine.compile(lambda _, x: 2 * x, (), np.zeros(1))
    pickled = pickle.dumps(program)
    assert pickle.loads(pickled)((), np.arange(3.0)).tolist() == [0, 2, 4]
    monkeypatch.setattr(machine, "host", lambda: machine.Processor("other", frozenset()))
    with pytest.raises(mw.EngineError, match="for another CPU"):
        pickle.loads(pickled)
