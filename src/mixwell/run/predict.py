"""Independent draws from a distribution or a model's prior, and predictions from a fit."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mixwell.core.arguments import whole_number
from mixwell.core.errors import ArgumentError, ModelError
from mixwell.core.precision import float64
from mixwell.core.random import settle_seed, streams
from mixwell.core.results import warn_of
from mixwell.direct.blocks import draws_of
from mixwell.dist import Distribution
from mixwell.models.data import widen
from mixwell.models.forward import Simulation
from mixwell.models.model import Model, refuse_uncalled
from mixwell.models.new_data import differences
from mixwell.run.fit import Fit
from mixwell.run.labels import listed, same_labels, unknown_name


@float64
def draw(
    x: Distribution | Model,
    n: int,
    *,
    seed: int | None = None,
    backend: str = "auto",
    threads: int | None = None,
) -> Any:
    """`n` exact, independent draws, along a new first axis.

    A distribution gives an array. A model gives a dict of its drawn, kept and observed values,
    from the prior; where `support=` cuts that, from the restricted joint prior, normalised.
    A draw depends only on the seed and its number.
    """
    refuse_uncalled(x)
    seed, n = settle_seed(seed), whole_number("n", n)
    if isinstance(x, Distribution):
        return draws_of(x, seed, "draw", backend=backend, threads=threads).take(n)
    if not isinstance(x, Model):
        raise ArgumentError(f"`mw.draw` takes a distribution or a model, not {x!r:.80}.")
    simulation = Simulation(x, {})
    values = simulation.run(streams(seed, "draw", n), backend, threads)
    warn_of(simulation.problems(), stacklevel=3)
    return values


@float64
def predict(
    fit: Fit,
    model: Model,
    new: str | Iterable[str] = (),
    *,
    seed: int | None = None,
    backend: str = "auto",
    threads: int | None = None,
) -> dict[str, np.ndarray]:
    """The model's observed, kept and new values, once for each draw of `fit`: (chain, draw, ...).

    Variables named in `new`, or unknown to the fit, are drawn from their prior given each
    posterior draw. The others come from the fit, and must match it in shape and labels.
    """
    refuse_uncalled(model)
    if not isinstance(fit, Fit) or not isinstance(model, Model):
        raise ArgumentError(
            f"`mw.predict` takes a fit and then a model, not {fit!r:.60} and {model!r:.60}."
        )
    if not fit.draws:
        raise ArgumentError("The fit has no draws to predict from.")
    fresh = [new] if isinstance(new, str) else list(new or ())
    count = fit.chains * fit.draws
    given = {name: _rows(values, count) for name, values in fit.items() if name not in fresh}
    simulation = Simulation(model, given)
    drawn = {site.name: site for site in simulation.recording.of_kind("draw")}
    for name in fresh:
        if name not in drawn:
            raise unknown_name(name, drawn, "drawn variable")
    for name in drawn.keys() & (set(fit.free) - set(fit) - set(fresh)):
        raise ArgumentError(
            f"`{name}` was sampled, but `keep=` left it out of the fit, so it cannot be used. "
            f'Sample again and keep it, or pass `new=["{name}"]` to draw it from its prior.'
        )
    for name in simulation.taken:
        _check_labels(name, fit, drawn[name].dims or (), model)
    values = simulation.run(streams(settle_seed(seed), "predict", count), backend, threads)
    found = differences(simulation.recording, fit._traits, simulation.taken)
    warn_of(simulation.problems() + simulation.redrawn() + found, stacklevel=3)
    return {name: v.reshape(fit.chains, fit.draws, *v.shape[1:]) for name, v in values.items()}


def _rows(values: np.ndarray, count: int) -> np.ndarray:
    rows = values.reshape(count, *values.shape[2:])
    return rows if rows.dtype in (np.float64, np.int64) else widen(rows)


def _check_labels(name: str, fit: Fit, dims: tuple[str, ...], model: Model) -> None:
    for old, dim in zip(fit.dims.get(name, ()), dims, strict=False):
        if old not in fit.coords or dim not in model.coords:
            continue
        before, now = fit.coords[old].tolist(), model.coords[dim].tolist()
        if not same_labels(fit.coords[old], model.coords[dim]):
            raise ModelError(
                f"`{name}` is labelled {listed(now)} along `{dim}` in this model, but "
                f"{listed(before)} in the fit. Number the groups as in the fit, or, if they are "
                f'new groups, pass `new=["{name}"]` to draw it afresh.'
            )
