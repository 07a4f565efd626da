"""Find labelled data that a model pairs by position, where their labels would pair them otherwise.

Nothing is reordered, as position may be what was meant: pandas gives new rows new labels.
"""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.core.results import Problem
from mixwell.models.data import Axis, is_missing
from mixwell.models.recording import Recording

# The shapes of what one site reads: data by their places, and sites by their names.
_Reads = dict[int | str, tuple[int, ...]]
_Labels = tuple[Any, ...]


def misaligned(recording: Recording, coords: Mapping[str, np.ndarray]) -> list[Problem]:
    """A problem for the first two axes that meet in the model, and whose labels disagree."""
    axes = [*recording.data.axes, *recording.data.matrices.values()]
    if not axes:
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
            place = next(k for k, (a, b) in enumerate(zip(one, other, strict=True)) if a != b)
            message = (
                f"Labels disagree at position {place}, which is {str(one[place])!r:.80} in "
                f"{first.name} but {str(other[place])!r:.80} in {second.name}. A model pairs "
                "values by position, so put them in one order first, as with `.loc[labels]`. If "
                "they are already paired rightly, pass `.to_numpy()`."
            )
            return [Problem("misaligned", message)]
    return []


def _disagreements(
    axes: Sequence[Axis], declared: Sequence[Axis]
) -> Iterator[tuple[tuple[_Labels, list[Axis]], ...]]:
    """Pairs of orders, each with its axes. Two orders that were both declared are both meant."""
    runs: dict[int, list[list[Axis]]] = defaultdict(list)
    for axis in axes:  # The columns of a frame make one run, and need not be read.
        alike = runs[len(axis.labels)]
        if alike and hasattr(axis.labels, "equals") and axis.labels.equals(alike[-1][0].labels):
            alike[-1].append(axis)
        else:
            alike.append([axis])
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
