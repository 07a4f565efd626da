"""What a fit keeps of its data, to tell whether its unknowns mean the same for new data."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.core.results import Problem
from mixwell.models.axes import Labels, axes_of, disagreement, meeting, plain, runs_of
from mixwell.models.data import Axis
from mixwell.models.recording import Recording

# What a fit stores: the keys of some axes, their length, and at most so many of their labels.
_Orders = list[tuple[list[str], int, Labels]]
_MOST_KEPT = 10_000
# Against the largest datum. The order of the rows changes the last digits of their mean.
_ROUNDING = 1e-12


def traits_of(recording: Recording) -> dict[str, Any]:
    """Plain data, which are part of the stored format."""
    statistics = [(names, value) for names, value, _, _ in _statistics(recording)]
    return {"orders": _orders(recording), "statistics": statistics}


def differences(
    recording: Recording, traits: Mapping[str, Any], taken: Collection[str]
) -> list[Problem]:
    """For a model that is traced forwards, with the unknowns `taken` from a fit of `traits`."""
    moved = _relabelled(recording, traits.get("orders", []), taken)
    return moved + _rescaled(recording, traits.get("statistics", []), taken)


def _orders(recording: Recording) -> _Orders:
    """The labels of the data's axes that are as long as an axis of an unknown."""
    lengths = {length for site in recording.of_kind("draw") for length in site.shape}
    runs = runs_of([axis for axis in axes_of(recording) if len(axis.labels) in lengths])
    return [([*map(_key, run)], len(run[0].labels), _storable(run[0].labels)) for run in runs]


def _relabelled(recording: Recording, fitted: _Orders, taken: Collection[str]) -> list[Problem]:
    """A problem if an unknown that is `taken` from a fit meets other labels than it did there."""
    meet = meeting(recording)
    for run in runs_of(axes_of(recording)) if fitted else ():
        length = len(run[0].labels)
        owners = [s.name for s in recording.sites if s.name in taken and length in s.shape]
        if not owners:
            continue
        now, stride = _storable(run[0].labels), _stride(length)
        agreed = {key for keys, _, order in fitted if order == now for key in keys}
        others = {key: order for keys, size, order in fitted if size == length for key in keys}
        for axis in (x for x in run if _key(x) in others and _key(x) not in agreed):
            before = others[_key(axis)]
            counted = tuple(range(0, length, stride)) in (before, now)
            if counted and any(isinstance(label, str) for label in before + now):
                continue  # What is merely counted says nothing of names.
            if meet(Axis("", now, owners), axis):
                remedy = " If they are new groups, name their unknowns in `new=`."
                return [disagreement(now, axis.name, before, "the data of the fit", remedy, stride)]
    return []


def _key(axis: Axis) -> str:
    """One row of a frame is labelled by its columns."""
    return axis.name.removeprefix("the columns of ")


def _stride(length: int) -> int:
    return 1 + max(length - 1, 0) // _MOST_KEPT


def _storable(labels: Any) -> Labels:
    """Evenly spaced ones, as numbers, text and None, which come back from a file as they were."""
    some = plain(labels[:: _stride(len(labels))])
    items = (x.item() if isinstance(x, np.generic) else x for x in some)
    return tuple(x if x is None or type(x) in (bool, int, float) else str(x) for x in items)


def _rescaled(
    recording: Recording, fitted: Sequence[tuple[list[str], np.ndarray]], taken: Collection[str]
) -> list[Problem]:
    if not fitted:
        return []
    trace = recording.trace
    known = trace.unknowns_of([site.value for site in recording.sites if site.name in taken])
    outputs = [s.value for s in recording.sites if known & trace.unknowns_of([s.value])]
    for names, value, places, number in _statistics(recording, outputs):
        before = [x for others, x in fitted if _same_data(others, names) and x.shape == value.shape]
        slack = _ROUNDING * max(_largest(trace.inputs[place]) for place in places)
        alike = (np.allclose(value, x, _ROUNDING, slack, equal_nan=True) for x in before)
        if before and not any(alike):
            message = (
                f"The model measures {', '.join(f'`{name}`' for name in names[:6])} against a "
                f"statistic of its rows ({trace.scaling_place(number)}), which has another value "
                "here than in the fit. So the fit's unknowns do not mean the same, and these "
                "predictions may be far off. Compute it outside the model, once, from the fitted "
                "data, and pass that value both times."
            )
            return [Problem("rescaled", message)]
    return []


def _statistics(
    recording: Recording, outputs: Sequence[int] | None = None
) -> Iterator[tuple[list[str], np.ndarray, list[int], int]]:
    """Of the arguments alone: what a model captures is the same for new data."""
    sources = [] if recording.concrete else recording.data.sources
    for number, inputs, value in recording.trace.scalings(outputs):
        if places := [place for place in inputs if place < len(sources)]:
            yield sorted(sources[place].name for place in places), value, places, number


def _same_data(first: list[str], second: list[str]) -> bool:
    """A frame's columns may come again as one matrix."""
    arguments = [sorted({name.partition("[")[0] for name in names}) for names in (first, second)]
    return first == second or (arguments[0] == arguments[1] and arguments[0] in (first, second))


def _largest(array: np.ndarray) -> float:
    sizes = np.abs(array.astype(float))
    return float(np.max(sizes, where=np.isfinite(sizes), initial=0))
