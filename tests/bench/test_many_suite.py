import contextlib
from argparse import Namespace

import pytest

from bench.suites import many


@pytest.mark.parametrize(("limit", "fitted"), [(None, 1000), (70.1, 400), (1, 200), (1e6, 1000)])
def test_a_peer_gets_draws_for_our_ess_and_the_data_sets_that_its_time_allows(
    monkeypatch, limit, fitted
):
    def ours(count, *_):
        return 0.02 * count, 3000, 1.0

    def peer(count, draws, _):
        return 25e-6 * count * (draws + 1000), draws / 2, 1.0

    def worker(name, _):
        return contextlib.nullcontext(ours if name == "mixwell" else peer)

    monkeypatch.setattr(many, "_worker", worker)
    first, second = many.run(many.CASES, ["mixwell", "stanli"], Namespace(limit=limit, seeds=1))
    assert (first["data_sets"], second["data_sets"], second["ess"]) == (1000, fitted, 3000)
    assert many.render([first, second]).rstrip(" |").endswith("8.8")


def test_samplers_take_turns_for_each_seed_and_the_ratio_is_of_medians(monkeypatch):
    times = {"mixwell": [1, 50, 2], "stanli": [90, 6, 7]}

    def worker(name, _):
        return contextlib.nullcontext(lambda count, _, seed: (times[name][seed - 1], 3000, 1.0))

    monkeypatch.setattr(many, "_worker", worker)
    results = list(many.run(many.CASES, list(times), Namespace(limit=None, seeds=3)))
    assert [r["seconds"] for r in results] == [1, 90, 50, 6, 2, 7]
    assert many.render(results).rstrip(" |").endswith("3.5")
    results[1]["error"] = "a mean is off"
    assert "invalid" in many.render(results)
