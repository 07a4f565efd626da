"""Every method of query, against enumeration and pyAgrum's exact inference."""

import numpy as np
import pandas as pd
import pytest
from known import assert_close, assert_covers, codes
from networks_known import GARDEN, YES_NO, exact, ising, joint
from scipy import stats

import mixwell as mw
from bench.suites.networks import evidence
from mixwell import engine
from mixwell.networks import BayesianNetwork, MarkovNetwork, Node
from mixwell.networks.query import METHODS

each_method = pytest.mark.parametrize("method", METHODS)


def assert_table(estimates, table):
    for estimate, value in zip(estimates.values(), np.ravel(table), strict=True):
        assert abs(estimate.value - value) <= 4.5 * estimate.mcse + 1e-9, (estimate, value)
        assert estimate.mcse < 0.02


def test_forward_draws_follow_the_joint_table():
    frame = GARDEN.sample(100_000, seed=1)
    counts = np.zeros(joint(GARDEN).shape)
    np.add.at(counts, tuple(frame[name].cat.codes for name in GARDEN.states), 1)
    assert stats.chisquare(counts.ravel(), 100_000 * joint(GARDEN).ravel()).pvalue > 1e-5
    assert GARDEN.sample(50, seed=1, threads=1).equals(frame[:50])


@each_method
def test_the_smallest_network(method):
    nodes = {"A": Node(YES_NO, [0.5, 0.5]), "B": Node(YES_NO, [[0.9, 0.1], [0.2, 0.8]], ["A"])}
    answer = BayesianNetwork(nodes).query("A", {"B": "yes"}, method=method, seed=1)
    assert_close(answer["A"]["yes"], 9 / 11, 0.005)
    assert_close(answer.log_evidence, np.log(0.55), 0.005)


@each_method
def test_joint_tables_and_error_bars_that_cover(method):
    names, given = ["rain", "season"], {"mud": "yes"}
    table, log_evidence = exact(GARDEN, names, given)
    runs = [GARDEN.query(names, given, method=method, draws=20_000, seed=k) for k in range(100)]
    assert_table(runs[0].joint, table)
    assert_covers([run.joint["no", "dry"] for run in runs], table[1, 0])
    if method in ("logic", "uniform", "likelihood"):
        assert_covers([run.log_evidence for run in runs], log_evidence)
    else:
        assert runs[0].log_evidence.value == pytest.approx(log_evidence, abs=1e-12)


@pytest.mark.parametrize("method", ["auto", "gibbs", "adaptive", "uniform"])
def test_an_ising_grid(method):
    net, given = ising(4, 0.3, np.linspace(-0.4, 0.3, 16)), {"s5": "up"}
    answer = net.query(["s0", "s6", "s15"], given, method=method, draws=10**6, seed=1)
    table, log_evidence = exact(net, list(answer), given)
    assert_table(answer.joint, table)
    assert_close(answer.log_evidence, log_evidence, 0.02)


@each_method
def test_impossible_evidence_names_the_node(method):
    either = Node(YES_NO, [[[1, 0], [1, 0]], [[1, 0], [0, 1]]], ["A", "B"])
    net = BayesianNetwork({**dict.fromkeys("AB", Node(YES_NO, [0.5, 0.5])), "C": either})
    with pytest.raises(mw.DataError, match="impossible: the table of 'C'"):
        net.query("C", {"A": "no", "B": "no", "C": "yes"}, method=method)


RARE = BayesianNetwork(
    {
        "fault": Node(YES_NO, [1e-9, 1 - 1e-9]),
        "alarm": Node(YES_NO, [[0.9, 0.1], [1e-10, 1 - 1e-10]], ["fault"]),
    }
)


def test_rare_evidence():
    with pytest.raises(mw.DataError, match="impossible or too rare"):
        RARE.query("fault", {"alarm": "yes"}, method="logic", seed=1)
    with pytest.warns(mw.SamplingWarning, match="missed_mass"):
        RARE.query("fault", {"alarm": "yes"}, method="likelihood", seed=1)
    assert_close(RARE.query("fault", {"alarm": "yes"}, seed=1)["fault"]["yes"], 0.9, 0.01)


@each_method
def test_a_state_that_was_never_drawn_has_an_error(method):
    assert RARE.query("fault", method=method, seed=1)["fault"]["yes"].mcse > 0


def test_gibbs_blocks_a_node_with_its_copy():
    net = BayesianNetwork({"A": Node(YES_NO, [0.3, 0.7]), "B": Node(YES_NO, np.eye(2), ["A"])})
    found = net.query("B", method="gibbs", seed=1)["B"]["yes"]
    assert_close(found, 0.3, 0.003)


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_hundreds_of_observed_nodes(method):
    rows = np.array([[0.02, 0.98], [0.02003, 0.97997]])
    leaves = {f"x{k}": Node(YES_NO, rows, ["cause"]) for k in range(600)}
    net = BayesianNetwork({"cause": Node(YES_NO, [0.5, 0.5]), **leaves})
    answer = net.query("cause", dict.fromkeys(leaves, "yes"), method=method, seed=1)
    logs = np.log(0.5) + 600 * np.log(rows[:, 0])
    assert_close(answer.log_evidence, np.logaddexp(*logs), 1e-6)
    assert_close(answer["cause"]["yes"], np.exp(logs[0] - np.logaddexp(*logs)), 0.003)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pyAgrum's.
@pytest.mark.parametrize(
    ("name", "method"),
    [
        *((name, "auto") for name in ("asia", "child", "insurance", "alarm", "hepar2", "pigs")),
        *((name, way) for name in ("asia", "alarm", "hepar2") for way in ("likelihood", "gibbs")),
    ],
)
@pytest.mark.thorough
def test_published_networks(posteriordb, name, method):
    import pyagrum

    path = posteriordb.with_name("networks") / f"{name}.bif"
    net = mw.networks.read(path)
    given = evidence(net)
    answer = net.query(given=given, method=method, draws=10**6, seed=1)
    # pyAgrum cannot read every name of a state, so it is given the tables.
    theirs = pyagrum.BayesNet()
    for node, states in net.states.items():
        theirs.add(node, len(states))
    for node, own in net.nodes.items():
        for parent in reversed(own.parents):
            theirs.addArc(parent, node)
        theirs.cpt(node).fillWith(own.table.ravel().tolist())
    oracle = pyagrum.LazyPropagation(theirs)
    oracle.setEvidence({node: net.states[node].index(state) for node, state in given.items()})
    for node in answer:
        assert_table(answer[node], oracle.posterior(node).toarray())
    assert_close(answer.log_evidence, np.log(oracle.evidenceProbability()), 0.05)


def test_a_new_network_compiles_nothing_and_threads_change_nothing():
    for method in ("auto", "gibbs"):
        GARDEN.query(method=method, seed=1)
        before, net = engine.compiles.total(), ising(5, 0.2, np.zeros(25))
        one, two = (net.query("s0", method=method, seed=1, threads=k) for k in (1, 2))
        assert one["s0"]["up"] == two["s0"]["up"] and engine.compiles.total() == before


def test_chains_that_cannot_mix_are_reported():
    with pytest.warns(mw.SamplingWarning):
        answer = ising(60, 0.9, np.zeros(3600)).query("s0", method="gibbs", draws=6400, seed=1)
    assert codes(answer) == ["rhat"]


def test_icm_ends_at_a_local_maximum():
    net = ising(3, 0.4, np.linspace(-1, 0.8, 9))
    mode, table = mw.icm(net, seed=1), joint(net)
    place = [net.states[name].index(state) for name, state in mode.values.items()]
    assert (table[*(place ^ np.eye(9, dtype=int)).T] < table[*place]).all()
    assert mw.icm(GARDEN, given={"mud": "yes"}, seed=1).values["season"] in GARDEN.states["season"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"names": "rian"}, "Did you mean 'rain'"),
        ({"given": {"mud": "Yes"}}, "Did you mean 'yes'"),
        ({"given": {"mud": 0}}, "never indices"),
        ({"method": "exact"}, "`method`"),
    ],
)
def test_a_bad_query(arguments, message):
    with pytest.raises(mw.MixwellError, match=message):
        GARDEN.query(**arguments)


def family(parents, table):
    coin = Node(YES_NO, [0.5, 0.5])
    return BayesianNetwork({"a": coin, "b": coin, "c": Node(YES_NO, table, parents)}).nodes["c"]


def pair(nodes, table):
    return MarkovNetwork({"a": YES_NO, "b": ["0", "1"]}, [(nodes, table)]).factors[0]


def test_a_set_serves_where_order_does_not_matter():
    assert family({"b"}, np.eye(2)).parents == ("b",)
    assert family({"b", "a"}, [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]).parents == ("a", "b")
    assert pair({"b", "a"}, [[3, 1], [1, 2]])[0] == ("a", "b")


@pytest.mark.parametrize("index", [None, YES_NO, ["p", "q"]])
def test_labels_that_do_not_contradict_the_states_are_read_by_position(index):
    assert family((), pd.Series([0.75, 0.25], index)).table.tolist() == [0.75, 0.25]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BayesianNetwork({"A": Node(YES_NO, [0.5, 0.4])}), "sum to 0.9"),
        (lambda: BayesianNetwork({"A": Node(YES_NO, np.eye(2), ["A"])}), "cycle"),
        (lambda: BayesianNetwork({"A": Node(YES_NO, np.eye(2))}), "needs \\(2,\\)"),
        (lambda: MarkovNetwork({"A": YES_NO}, [("A", [1, -1])]), "none negative"),
        (lambda: family({"a", "b"}, [[[1, 0], [1, 0]], [[0, 1], [0, 1]]]), "as a set"),
        (lambda: family(None, [1, 0]), "list of names"),
        (lambda: family([["b"]], np.eye(2)), "list of names"),
        (lambda: pair({"a", "b"}, [[1, 2], [3, 4]]), "as a set"),
        (lambda: family((), pd.Series([0.8, 0.2], YES_NO[::-1])), "reindex"),
        (lambda: family("a", pd.DataFrame(np.eye(2), YES_NO[::-1], YES_NO)), "reindex"),
        (lambda: family("a", [pd.Series([0.8, 0.2], YES_NO[::-1])] * 2), "reindex"),
        (lambda: pair(("a", "b"), pd.DataFrame(np.eye(2), YES_NO, ["1", "0"])), "reindex"),
        (lambda: pair("b", pd.Series([1, 1, 0]).value_counts()), "reindex"),
        (lambda: pair(("a", "b"), pd.DataFrame(np.eye(2), ["0", "1"], YES_NO)), "transpose"),
    ],
)
def test_a_bad_network(make, message):
    with pytest.raises(mw.ModelError, match=message):
        make()
