"""Find labelled data that a model pairs by position, where their labels would pair them otherwise.

Nothing is reordered, as position may be what was meant: pandas gives new rows new labels.
"""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.core.results import Problem
from mixwell.models.data import Axis, is_missing
from mixwell.models.recording import Recording

# The shapes of what one site reads: data by their places, and sites by their names.
_Reads = dict[int | str, tuple[int, ...]]
_Labels = tuple[Any, ...]
# Orders of labels, each with the names of the axes that have it. Fits store these.
Orders = list[tuple[list[str], _Labels]]


def misaligned(recording: Recording, coords: Mapping[str, np.ndarray]) -> list[Problem]:
    """A problem for the first two axes that meet in the model, and whose labels disagree."""
    if not (axes := _axes(recording)):
        return []
    declared = [
        Axis(
            f'`dims="{dim}"`',
            labels,
            tuple(s.name for s in recording.sites if dim in (s.dims or ())),
        )
        for dim, labels in coords.items()
    ]
    reads = functools.cache(lambda: _reads(recording))
    for (one, some), (other, others) in _disagreements(axes, declared):
        pairs = itertools.product(some, others)
        # Where data were plain arrays, the trace does not show what became of them.
        for first, second in (x for x in pairs if recording.concrete or _meet(*x, reads())):
            return [_problem(one, first.name, other, second.name, "")]
    return [] if recording.concrete else _shuffled_tables(recording, declared)


def _shuffled_tables(recording: Recording, declared: Sequence[Axis]) -> list[Problem]:
    """A problem for `counts[group]`, where the groups' numbers label `counts` in another order."""
    looked_up = functools.cache(recording.trace.looked_up)
    for axis in recording.data.axes:
        numbered = axis.labels.dtype.kind in "iu" and not axis.labels.is_monotonic_increasing
        if not numbered or axis.owners[0] not in looked_up(len(axis.labels)):
            continue
        order = _plain(axis.labels)
        numbers = tuple(sorted(set(order) - {None}))
        in_a_row = len(numbers) == len(order) and numbers[-1] - numbers[0] == len(order) - 1
        if in_a_row and all(order != _plain(x.labels) for x in declared):
            return [_problem(order, axis.name, numbers, "the numbers that index it", "")]
    return []


def orders_of(recording: Recording) -> Orders:
    """The labels of the data's axes that are as long as an axis of an unknown."""
    lengths = {length for site in recording.of_kind("draw") for length in site.shape}
    runs = _runs([axis for axis in _axes(recording) if len(axis.labels) in lengths])
    return [([axis.name for axis in run], _storable(run[0].labels)) for run in runs]


def changed(recording: Recording, fitted: Orders, taken: Collection[str]) -> list[Problem]:
    """A problem if an unknown that is `taken` from a fit meets other labels than it did there."""
    reads = functools.cache(lambda: _reads(recording))
    for run in _runs(_axes(recording)) if fitted else ():
        length = len(run[0].labels)
        owners = [s.name for s in recording.sites if s.name in taken and length in s.shape]
        if not owners:
            continue
        now = _storable(run[0].labels)
        agreed = {name for names, order in fitted if order == now for name in names}
        others = {name: order for names, order in fitted if len(order) == length for name in names}
        for axis in (x for x in run if x.name in others and x.name not in agreed):
            before = others[axis.name]
            # Rows that are merely counted have no names that could differ, but they have an order.
            if tuple(range(length)) in (before, now) and set(before) != set(now):
                continue
            if recording.concrete or _meet(Axis("", now, owners), axis, reads()):
                remedy = " If they are new groups, name their unknowns in `new=`."
                return [_problem(now, axis.name, before, "the data of the fit", remedy)]
    return []


def _problem(one: _Labels, first: str, other: _Labels, second: str, remedy: str) -> Problem:
    place = next(k for k, (a, b) in enumerate(zip(one, other, strict=True)) if a != b)
    message = (
        f"Labels disagree at position {place}, which is {str(one[place])!r:.80} in {first} but "
        f"{str(other[place])!r:.80} in {second}. A model pairs values by position, so put them in "
        f"one order first, as with `.loc[labels]`.{remedy} If they are already paired rightly, "
        "pass `.to_numpy()`."
    )
    return Problem("misaligned", message)


def _axes(recording: Recording) -> list[Axis]:
    return [*recording.data.axes, *recording.data.matrices.values()]


def _runs(axes: Sequence[Axis]) -> list[list[Axis]]:
    """Neighbours with equal indexes, such as a frame's columns. Only the first need be read."""
    runs: list[list[Axis]] = []
    for axis in axes:
        if runs and hasattr(axis.labels, "equals") and axis.labels.equals(runs[-1][0].labels):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _disagreements(
    axes: Sequence[Axis], declared: Sequence[Axis]
) -> Iterator[tuple[tuple[_Labels, list[Axis]], ...]]:
    """Pairs of orders, each with its axes. Two orders that were both declared are both meant."""
    runs: dict[int, list[list[Axis]]] = defaultdict(list)
    for run in _runs(sorted(axes, key=lambda axis: len(axis.labels))):
        runs[len(run[0].labels)].append(run)
    for length, alike in runs.items():
        named = [axis for axis in declared if len(axis.labels) == length]
        if len(alike) + len(named) < 2:
            continue
        orders: dict[_Labels, list[Axis]] = defaultdict(list)
        for run in alike:
            orders[_plain(run[0].labels)] += run
        meant = [(_plain(axis.labels), [axis]) for axis in named]
        count, allowed = tuple(range(length)), {order for order, _ in meant}
        pairs = itertools.combinations(orders.items(), 2)
        # Rows that are merely counted say nothing of groups that happen to be numbered.
        labelled = [(order, run) for order, run in orders.items() if order != count]
        for first, second in itertools.chain(pairs, itertools.product(labelled, meant)):
            if not {first[0], second[0]} <= allowed and _disagree(first[0], second[0], count):
                yield first, second


def _plain(labels: Any) -> _Labels:
    if not isinstance(labels, list):
        array = np.asarray(labels)
        dated = array.dtype.kind in "mM"
        labels = (array.astype(f"{array.dtype.char}8[us]") if dated else array).tolist()
    return _comparable(tuple(labels))


def _storable(labels: Any) -> _Labels:
    """Numbers, text and None, which come back from a file as they were."""
    items = (x.item() if isinstance(x, np.generic) else x for x in _plain(labels))
    return tuple(x if x is None or isinstance(x, int | float | str) else str(x) for x in items)


def _comparable(label: Any) -> Any:
    """With None for whatever is missing: NaN is unequal to itself, and pandas' NA will not say."""
    if isinstance(label, tuple):
        return tuple(map(_comparable, label))
    return None if is_missing(label) or label != label else label


def _disagree(first: _Labels, second: _Labels, count: _Labels) -> bool:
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


def _reads(recording: Recording) -> list[_Reads]:
    trace, sites = recording.trace, recording.sites
    values = trace.dataflow([site.value for site in sites])[1]
    found = []
    for site in sites:
        outputs = [site.value, *site.parameters]
        flow, slots = trace.dataflow(outputs)
        read = {*slots, *(slot for step in flow.behind(slots)[0] for slot in step.inputs)}
        shapes: _Reads = {place: trace.inputs[place].shape for place in trace.inputs_of(outputs)}
        shapes |= {s.name: s.shape for s, slot in zip(sites, values, strict=True) if slot in read}
        found.append(shapes)
    return found


def _meet(first: Axis, second: Axis, reads: Sequence[_Reads]) -> bool:
    """Whether one site reads both, or arrays with an axis as long lead from one to the other."""
    reached, length, waiting = set(first.owners), len(first.labels), list(reads)
    while touched := [shapes for shapes in waiting if reached & shapes.keys()]:
        if any(shapes.keys() & second.owners for shapes in touched):
            return True
        waiting = [shapes for shapes in waiting if not reached & shapes.keys()]
        reached |= {key for shapes in touched for key, shape in shapes.items() if length in shape}
    return False
