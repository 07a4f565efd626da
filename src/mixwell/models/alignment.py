"""Find labelled data that a model pairs by position, where their labels would pair them otherwise.

Nothing is reordered, as position may be what was meant: pandas gives new rows new labels.
"""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mixwell.core.results import Problem
from mixwell.models.axes import Labels, axes_of, disagreement, meeting, plain, runs_of
from mixwell.models.data import Axis
from mixwell.models.recording import Recording


def misaligned(recording: Recording, coords: Mapping[str, np.ndarray]) -> list[Problem]:
    """A problem for the first two axes that meet in the model, and whose labels disagree."""
    if not (axes := axes_of(recording)):
        return []
    declared = [
        Axis(
            f'`dims="{dim}"`',
            labels,
            tuple(s.name for s in recording.sites if dim in (s.dims or ())),
        )
        for dim, labels in coords.items()
    ]
    meet = meeting(recording)
    for (one, some), (other, others) in _disagreements(axes, declared):
        for first, second in itertools.product(some, others):
            if meet(first, second):
                return [disagreement(one, first.name, other, second.name)]
    return [] if recording.concrete else _shuffled_tables(recording, declared)


def _shuffled_tables(recording: Recording, declared: Sequence[Axis]) -> list[Problem]:
    """A problem for `counts[group]`, where the groups' numbers label `counts` in another order.

    An index with no name may be only what sorting left behind, and coords say what order is meant.
    """
    tables = functools.cache(functools.partial(_tables, recording))
    for axis in recording.data.axes:
        length, named = len(axis.labels), any(name is not None for name in axis.labels.names)
        if not named or any(len(x.labels) == length for x in declared):
            continue
        if axis.owners[0] in tables(length) and not axis.labels.is_monotonic_increasing:
            order = tuple(
                x[0] if type(x) is tuple and len(x) == 1 else x for x in plain(axis.labels)
            )
            least = min((x for x in order if isinstance(x, int | float)), default=0)
            numbers = tuple(least + k for k in range(length))
            if order != numbers and set(order) == set(numbers):
                return [disagreement(order, axis.name, numbers, "the numbers that index it")]
    return []


def _tables(recording: Recording, length: int) -> list[int]:
    """The places of the data that are looked up by group, or are in the prior of what is."""
    trace = recording.trace
    if not (tables := trace.looked_up(length)):
        return []
    unknowns = trace.unknowns_of(tables)
    grouped = (site for site in recording.of_kind("draw") if length in site.shape)
    priors = [n for s in grouped if unknowns & trace.unknowns_of([s.value]) for n in s.parameters]
    return trace.inputs_of([*tables, *priors])


def _disagreements(
    axes: Sequence[Axis], declared: Sequence[Axis]
) -> Iterator[tuple[tuple[Labels, list[Axis]], ...]]:
    """Pairs of orders, each with its axes. Two orders that were both declared are both meant."""
    for length in sorted({len(axis.labels) for axis in axes}):
        alike = runs_of([axis for axis in axes if len(axis.labels) == length])
        named = [axis for axis in declared if len(axis.labels) == length]
        if len(alike) + len(named) < 2:
            continue
        orders: dict[Labels, list[Axis]] = defaultdict(list)
        for run in alike:
            orders[plain(run[0].labels)] += run
        meant = [(plain(axis.labels), [axis]) for axis in named]
        count, allowed = tuple(range(length)), {order for order, _ in meant}
        pairs = itertools.combinations(orders.items(), 2)
        # Rows that are merely counted say nothing of groups that happen to be numbered.
        labelled = [(order, run) for order, run in orders.items() if order != count]
        for first, second in itertools.chain(pairs, itertools.product(labelled, meant)):
            if not {first[0], second[0]} <= allowed and _disagree(first[0], second[0], count):
                yield first, second


def _disagree(first: Labels, second: Labels, count: Labels) -> bool:
    """Whether these are one set of rows in two orders, or with different rows dropped.

    A series and its lag share labels too, but none in the same position.
    """
    if first == second or (held := set(second)).isdisjoint(first):
        return False
    if Counter(first) == Counter(second):
        return True
    if count in (first, second) or min(len(set(first)), len(held)) < len(first):
        return False
    return {a == b for a, b in zip(first, second, strict=True) if a in held} == {True, False}
