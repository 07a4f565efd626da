"""What a fit keeps of its data, to tell whether its unknowns mean the same for new data."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.core.results import Problem
from mixwell.models.alignment import changed, orders_of
from mixwell.models.recording import Recording

# Against the largest datum. The order of the rows changes the last digits of their mean.
_ROUNDING = 1e-12


def traits_of(recording: Recording) -> dict[str, Any]:
    """Plain data, which are part of the stored format."""
    statistics = [(names, value) for names, value, _, _ in _statistics(recording)]
    return {"orders": orders_of(recording), "statistics": statistics}


def differences(
    recording: Recording, traits: Mapping[str, Any], taken: Collection[str]
) -> list[Problem]:
    """For a model that is traced forwards, with the unknowns `taken` from a fit of `traits`."""
    moved = changed(recording, traits.get("orders", []), taken)
    return moved + _rescaled(recording, traits.get("statistics", []), taken)


def _rescaled(
    recording: Recording, fitted: Sequence[tuple[list[str], np.ndarray]], taken: Collection[str]
) -> list[Problem]:
    if not fitted:
        return []
    trace = recording.trace
    known = trace.unknowns_of([site.value for site in recording.sites if site.name in taken])
    outputs = [s.value for s in recording.sites if known & trace.unknowns_of([s.value])]
    for names, value, places, number in _statistics(recording, outputs):
        before = [x for others, x in fitted if others == names and x.shape == value.shape]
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


def _largest(array: np.ndarray) -> float:
    sizes = np.abs(array.astype(float))
    return float(np.max(sizes, where=np.isfinite(sizes), initial=0))
