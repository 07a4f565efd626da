"""Find for each chain a position at which the log density and its gradient are finite."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mixwell.core.errors import ArgumentError, StartError
from mixwell.core.precision import float64
from mixwell.core.random import generator
from mixwell.core.support import Integers, Support
from mixwell.core.support.arrays import describe
from mixwell.models.missing import borrowed
from mixwell.models.positions import Position, read_position, read_starts
from mixwell.models.sites import Site, outputs_in, thaw
from mixwell.models.target import Target

Evaluate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]]

_RADIUS = 2.0
# Each try looks this much further for an unbounded count, which may have to exceed an observed one.
_GROWTH = 1.1
# The spread about `init` at each try, in unconstrained space. The last is the point itself.
_SPREADS = (*[0.1] * 10, *np.geomspace(0.1, 1e-12, 89).tolist(), 0.0)
_BORROWING = 10  # The tries in which missing data start at known values.
_WIDE_SPREADS = tuple(np.geomspace(4, 0.2, 100).tolist())


def count_starts(starts: Any) -> int:
    """The number of chains that `starts` gives positions for."""
    return len(read_starts(starts))


@float64
def find_starts(
    target: Target,
    evaluate: Evaluate,
    chains: int,
    seed: int,
    *,
    init: Any = None,
    starts: Any = None,
    gradient: bool = True,
    wide: Sequence[str] = (),
) -> np.ndarray:
    """Unconstrained positions, (chains, size). Each depends only on the seed and its chain.

    `starts` are used as they are. Variables in `init` start close to it, and ever closer after a
    failure; missing data among the known; the rest uniformly in (-2, 2). Those in `wide` are first
    tried far from `init`, as their kernel may be unable to travel. `evaluate` is always called with
    all chains.
    """

    def usable(positions: np.ndarray) -> np.ndarray:
        log_density, slope = evaluate(positions)
        finite = np.isfinite(log_density)
        return finite & np.isfinite(slope).all(axis=1) if gradient and slope is not None else finite

    if starts is not None:
        positions = _exact(target, starts, chains)
        for chain in np.flatnonzero(~usable(positions)).tolist():
            raise StartError(
                f"Chain {chain} cannot start where `starts` puts it. "
                f"{target.explain(positions[chain])} Move that start, or pass `init` instead."
            )
        return positions
    given = {} if init is None else _checked(target, read_position(init), "init")
    positions, found = np.zeros((chains, target.layout.size)), np.zeros(chains, bool)
    spreads = (*_WIDE_SPREADS * bool(wide and given), *_SPREADS)
    for attempt, spread in enumerate(spreads):
        noise = generator(seed, f"start {attempt}").uniform(-1, 1, positions.shape)
        proposed, complaints = _propose(
            target, given, noise, min(spread, _SPREADS[0]), reach=_GROWTH**attempt
        )
        if attempt < _BORROWING:
            _borrow(target, given, noise, proposed)
        for variable in target.layout.variables if spread > _SPREADS[0] else ():
            if variable.name in wide:
                part = np.s_[:, variable.start : variable.stop]
                steps = spread * (1 + np.abs(proposed[part])) * noise[part]
                proposed[part] += np.round(steps) if variable.discrete else steps
        positions[~found] = proposed[~found]
        found |= usable(positions)
        if found.all():
            return positions
    chain = int(np.argmin(found))
    reason = complaints.get(chain) or target.explain(positions[chain])
    who = f"for {np.sum(~found)} of {chains} chains " if found.any() else ""
    advice = "`init`" if init is None else "an `init`"
    raise StartError(
        f"No start was found {who}in {len(spreads)} tries "
        f"{'at random' if init is None else 'at and around `init`'}. {reason} Pass {advice} at "
        "which the log density and its gradient are finite, and declare any bounds with `support=`."
    )


def _exact(target: Target, starts: Any, chains: int) -> np.ndarray:
    given = read_starts(starts)
    if len(given) != chains:
        raise ArgumentError(
            f"`starts` gives {len(given)} positions, but there are {chains} chains."
        )
    rows = []
    for chain, position in enumerate(given):
        for name in set(target.layout.names) - _checked(target, position, "starts").keys():
            raise ArgumentError(
                f"`starts` must give every variable, but lacks `{name}`. `init` may give only some."
            )
        row, complaints = _propose(target, position, np.zeros((1, target.layout.size)), 0.0, chain)
        if complaints:
            raise StartError(complaints[0])
        rows.append(row[0])
    return np.stack(rows)


def _checked(target: Target, position: Position, argument: str) -> Position:
    """`position`, with each value in its variable's shape."""
    shapes = {variable.name: variable.shape for variable in target.layout.variables}
    for name, value in position.items():
        if name not in shapes:
            raise ArgumentError(
                f"`{argument}` must be a dict that gives some of the drawn variables, "
                f"{list(shapes)}, but it gives `{name}`."
            )
        if value.shape not in (shapes[name], ()):
            raise ArgumentError(
                f"`{name}` has shape {shapes[name]}, but `{argument}` gives it {value.shape}."
            )
        position[name] = np.broadcast_to(value, shapes[name])
    return position


def _propose(
    target: Target,
    given: Position,
    noise: np.ndarray,
    spread: float,
    start: int | None = None,
    reach: float = 1.0,
) -> tuple[np.ndarray, dict[int, str]]:
    """A position for each row of `noise`, and by row, which given value lay outside its support.

    A support that depends on earlier draws is worked out row by row, at the given values of those.
    """
    trace, layout = target.recording.trace, target.layout
    centres, radii = _RADIUS * noise, np.zeros(layout.size)
    complaints: dict[int, str] = {}
    for variable, site in zip(layout.variables, target.recording.of_kind("draw"), strict=True):
        if site.name not in given and not variable.discrete:
            continue
        part = slice(variable.start, variable.stop)
        radii[part] = 0.0 if variable.discrete else spread
        parents = trace.unknowns_of(outputs_in(site.support))
        shared = all(layout.names[parent] in given for parent in parents)
        for row, rows in [(0, slice(None))] if shared else [(r, r) for r in range(len(noise))]:
            support = thaw(trace, site.support, target.unknowns(centres[row]))
            if site.name not in given:
                centres[rows, part] = _integers(support, site, noise[rows, part], reach)
                continue
            with np.errstate(all="ignore"):
                free = np.ravel(support.unconstrain(given[site.name]))
            if not (np.all(support.contains(given[site.name])) and np.isfinite(free).all()):
                owner = "`init`" if start is None else f"Start {start} of `starts`"
                complaints[row] = (
                    f"{owner} puts `{site.name}` at {describe(given[site.name])}, but it must lie "
                    f"among the {support}{'' if variable.discrete else ', off their boundary'}."
                )
                if shared:
                    raise StartError(complaints[row])
                free = np.full(free.shape, np.nan)
            centres[rows, part] = free
    return centres + radii * noise, complaints


def _borrow(target: Target, given: Position, noise: np.ndarray, positions: np.ndarray) -> None:
    """Move missing data to known values, or all chains would begin in one mode of their density."""
    recording, trace = target.recording, target.recording.trace
    tables = {f"{site.name}_missing": site.incomplete for site in recording.of_kind("observe")}
    for variable, site in zip(target.layout.variables, recording.of_kind("draw"), strict=True):
        if not site.imputed or site.name in given or not np.ndim(tables[site.name]):
            continue
        if any(map(trace.varies, outputs_in(site.support))) or len(site.shape) > 1:
            continue
        part = np.s_[:, variable.start : variable.stop]
        values = borrowed(tables[site.name], (noise[part] + 1) / 2)
        with np.errstate(all="ignore"):
            support = thaw(trace, site.support)
            free = np.where(support.contains(values), support.unconstrain(values), np.nan)
        # No two walkers may be alike.
        free = free + (not variable.discrete) * _SPREADS[0] * noise[part]
        positions[part] = np.where(np.isfinite(free), free, positions[part])


def _integers(support: Support, site: Site, noise: np.ndarray, reach: float) -> np.ndarray:
    """Whole numbers across a finite range, or near the end of one that is not, from `noise`."""
    if not isinstance(support, Integers):
        return np.broadcast_to(support.interior(site.shape), site.shape).ravel()
    low, high = (np.broadcast_to(end, site.shape).ravel() for end in support.ends)
    radius = np.floor(_RADIUS * reach)
    low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 2 * radius, -radius))
    high = np.where(np.isfinite(high), high, low + 2 * radius)
    return np.minimum(low + np.floor((noise + 1) / 2 * (high - low + 1)), high)
