"""Trace a model once for all its data sets of one shape."""

import dataclasses
from collections.abc import Hashable
from typing import Any

from mixwell.models.data import Data, Table
from mixwell.models.model import Model
from mixwell.models.recording import Recording
from mixwell.models.target import Target, make_target


class Retracer:
    """For use within one call, in which a model's code and what it captures cannot change."""

    def __init__(self) -> None:
        self._recordings: dict[Hashable, Recording] = {}

    def target(self, model: Model, keep: Any, key: Hashable = None) -> Target:
        """As `make_target`. Models with one `key`, by default their `form`, differ only in data."""
        data = Data(model.arguments)
        key = key or form(model, data)
        if (known := self._recordings.get(key)) is None:
            target = make_target(model, keep=keep)
            if key is not None and target.recording.reusable and not target.recording.concrete:
                self._recordings[key] = target.recording
            return target
        trace = known.trace.with_arguments([source.array for source in data.sources])
        data.matrices.update(known.data.matrices)
        recording = dataclasses.replace(known, trace=trace, data=data)
        return Target(model, recording, keep, bare=False, named=True, argument=None)


def form(model: Model, data: Data) -> Hashable:
    """All that a trace can see of a model but the values of its arrays; None if that is unknown."""
    arrays = [_Array(source.array.shape, source.array.dtype) for source in data.sources]
    try:
        arguments = _frozen(data.rebuild(arrays))
    except TypeError:
        return None
    origin = getattr(model.definition, "_original", model.definition)
    return origin, arguments, *((dim, len(x)) for dim, x in model.coords.items())


def mark_as_copy(model: Model, original: int) -> None:
    """Each pickle brings a new copy of a model's function. Those of one original share traces."""
    model.definition._original = original


@dataclasses.dataclass(frozen=True)
class _Array:
    shape: tuple[int, ...]
    dtype: Any


def _frozen(value: Any) -> Any:
    if value is None or isinstance(value, _Array | int | str):
        return type(value), value
    if isinstance(value, dict | Table):
        return type(value), len(value), *((key, _frozen(value[key])) for key in value)
    if isinstance(value, list | tuple):
        return type(value), *map(_frozen, value)
    raise TypeError(f"A trace may see anything of a {type(value).__name__}.")
