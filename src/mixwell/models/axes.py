"""The labelled axes of a model's data: what their labels are, and which of them meet."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mixwell.core.results import Problem
from mixwell.models.data import Axis, is_missing
from mixwell.models.recording import Recording

# The shapes of what one site reads: data by their places, and sites by their names.
_Reads = dict[int | str, tuple[int, ...]]
Labels = tuple[Any, ...]


def axes_of(recording: Recording) -> list[Axis]:
    return [*recording.data.axes, *recording.data.matrices.values()]


def runs_of(axes: Sequence[Axis]) -> list[list[Axis]]:
    """Neighbours with equal indexes, such as a frame's columns. Only the first need be read."""
    runs: list[list[Axis]] = []
    for axis in axes:
        if runs and hasattr(axis.labels, "equals") and axis.labels.equals(runs[-1][0].labels):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def plain(labels: Any) -> Labels:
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


def meeting(recording: Recording) -> Callable[[Axis, Axis], bool]:
    """A test of whether two axes meet in the model.

    Where data were plain arrays, the trace does not show what became of them, so all do.
    """
    reads = functools.cache(lambda: _reads(recording))
    return lambda first, second: recording.concrete or _meet(first, second, reads())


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


def disagreement(
    one: Labels, first: str, other: Labels, second: str, remedy: str = "", stride: int = 1
) -> Problem:
    place = next(k for k, (a, b) in enumerate(zip(one, other, strict=True)) if a != b)
    message = (
        f"Labels disagree at position {place * stride}, which is {str(one[place])!r:.80} in "
        f"{first} but {str(other[place])!r:.80} in {second}. A model pairs values by position, so "
        f"put them in one order first, as with `.loc[labels]`.{remedy} If they are already paired "
        "rightly, pass `.to_numpy()`."
    )
    return Problem("misaligned", message)
