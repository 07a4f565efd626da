"""Find models that were called with different data, and now hold the same.

A model reads its data when it is used. So a loop that refills one array or frame, and calls the
model each time, leaves every model with the last data.
"""

import collections
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell.core.results import Problem
from mixwell.models.data import is_frame

if TYPE_CHECKING:
    from mixwell.models.model import Model

# A stamp is of about so many evenly spaced values, so that calling a model stays cheap.
_OF_AN_ARRAY, _OF_A_LIST = 4096, 256


def stamps(arguments: Mapping[str, Any]) -> dict[str, int]:
    """By name, a hash of what each container among the arguments holds now."""
    return {name: _stamp(value) for name, value in _containers(arguments)}


def refilled(models: Sequence["Model"]) -> dict[int, Problem]:
    """By place, the problem of each model whose data were replaced by those of another."""
    users = collections.defaultdict(list)
    for place, model in enumerate(models):
        for name, value in _containers(model.arguments):
            if model._stamps and name in model._stamps:
                users[_identity(value)].append((place, name, value, model._stamps[name]))
    found: dict[int, Problem] = {}
    for uses in users.values():
        if len({stamp for *_, stamp in uses}) > 1:
            now = _stamp(uses[0][2])
            found |= {place: _problem(name) for place, name, _, stamp in uses if stamp != now}
    return found


def _problem(name: str) -> Problem:
    return Problem(
        "overwritten",
        f"`{name}` was changed after this model was called, and given to another, so this fit is "
        "of the later data. A loop that refills one array or frame must give each model a "
        "`.copy()`.",
    )


def _containers(values: Mapping[Any, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        name = f"{within}[{key!r}]" if within else key
        if isinstance(value, list | dict) or _is_array(value) or is_frame(value):
            yield name, value
        if isinstance(value, dict):
            yield from _containers(value, name)


def _is_array(value: Any) -> bool:
    """Those of xarray and Dask are left alone, as they may not have been read yet."""
    return isinstance(value, np.ndarray) or (
        type(value).__name__ == "Series" and hasattr(value, "to_numpy")
    )


def _stamp(value: Any) -> int:
    if is_frame(value):
        # A repeated name gives a frame again, and is refused when the model is used.
        return hash(tuple(_stamp(x) for key in value.columns if not is_frame(x := value[key])))
    if isinstance(value, dict):
        return hash(tuple(map(_stamp, value.values())))
    if isinstance(value, list):
        return hash(tuple(map(_stamp, value[:: 1 + len(value) // _OF_A_LIST])))
    if _is_array(value) and (array := np.asarray(value)).dtype.kind in "biuf":
        return hash(array.flat[:: 1 + array.size // _OF_AN_ARRAY].tobytes())
    return hash(repr(value)) if isinstance(value, int | float | np.number) else 0


def _identity(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):  # Each `table[:, 0]` is a new view of the same memory.
        return value.ctypes.data, value.shape, value.strides, value.dtype
    return id(value)
