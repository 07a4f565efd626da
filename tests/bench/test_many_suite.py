import contextlib
from argparse import Namespace

import pytest

from bench.suites import many


@pytest.mark.parametrize(("limit", "fitted"), [(None, 1000), (70.1, 400), (1, 200), (1e6, 1000)])
def test_a_peer_gets_draws_for_our_ess_and_the_data_sets_that_its_time_allows(
    monkeypatch, limit, fitted
):
    def ours(count, _):
        return 0.02 * count, 3000, 1.0

    def peer(count, draws):
        return 25e-6 * count * (draws + 1000), draws / 2, 1.0

    def worker(name, _):
        return contextlib.nullcontext(ours if name == "mixwell" else peer)

    monkeypatch.setattr(many, "_worker", worker)
    first, second = many.run(many.CASES, ["mixwell", "stanli"], Namespace(limit=limit))
    assert (first["data_sets"], second["data_sets"], second["ess"]) == (1000, fitted, 3000)
    assert many.render([first, second]).rstrip(" |").endswith("8.8")
