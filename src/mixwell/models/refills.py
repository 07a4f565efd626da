"""Find models that were called with different data, and now hold the same.

A model reads its data when it is used. So a loop that refills one array or frame, and calls the
model each time, leaves every model with the last data.
"""

import collections
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell.core.results import Problem
from mixwell.models.data import is_frame

if TYPE_CHECKING:
    from mixwell.models.model import Model

# A stamp is of about so many evenly spaced values, so that calling a model stays cheap.
_OF_AN_ARRAY, _OF_A_LIST = 4096, 256
_NUMBERS = (int, float, np.number, np.bool_)


# The name of some data, the `id` of the object that holds them, and a hash of what they are now.
_Part = tuple[str, int, int]


def stamps(arguments: Mapping[str, Any]) -> dict[str, int]:
    """By name, a hash of each part of the arguments that could be changed in place."""
    return {name: stamp for each in arguments.items() for name, _, stamp in _parts(*each)}


def refilled(models: Sequence["Model"]) -> list[list[Problem]]:
    """For each model, a problem if its data were changed to those that another was called with."""
    known: dict[tuple[str, int], list[_Part]] = {}
    # For each holder, and each model that has it, the parts that have changed since its call.
    changes: dict[int, dict[int, list[str]]] = collections.defaultdict(dict)
    for place, model in enumerate(models):
        for argument, value in model.arguments.items():
            if (key := (argument, id(value))) not in known:
                known[key] = list(_parts(argument, value))
            for name, holder, stamp in known[key]:
                changed = changes[holder].setdefault(place, [])
                changed += [name] * ((model._stamps or {}).get(name, stamp) != stamp)
    shared = (users for users in changes.values() if not all(users.values()))
    found = {place: names[0] for users in shared for place, names in users.items() if names}
    return [[_problem(found[place])] if place in found else [] for place in range(len(models))]


def _problem(name: str) -> Problem:
    return Problem(
        "overwritten",
        f"`{name}` was changed after this model was called, and given to another, so this fit is "
        "of the later data. A loop that refills one array or frame must give each model a "
        "`.copy()`.",
    )


def _parts(name: str, value: Any, holder: int | None = None) -> Iterator[_Part]:
    """Arrays of xarray and Dask are left alone, as they may not have been read yet."""
    if is_frame(value):
        # A repeated name gives a frame again, and is refused when the model is used.
        columns = ((key, x) for key in value.columns if not is_frame(x := value[key]))
        yield from ((f"{name}[{key!r}]", id(value), _stamp(x)) for key, x in columns)
    elif isinstance(value, np.ndarray):  # Each `table[:, 0]` is a new view of one array.
        yield name, id(value if value.base is None else value.base), _stamp(value)
    elif type(value).__name__ == "Series" and hasattr(value, "to_numpy"):
        yield name, id(value), _stamp(value)
    elif isinstance(value, list) and value and isinstance(value[0], _NUMBERS):
        yield name, id(value), hash((len(value), repr(value[:: 1 + len(value) // _OF_A_LIST])))
    elif isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in itertools.islice(items, 0, None, 1 + len(value) // _OF_A_LIST):
            yield from _parts(f"{name}[{key!r}]", item, id(value))
    elif holder is not None and isinstance(value, _NUMBERS):
        yield name, holder, hash(repr(value))


def _stamp(values: Any) -> int:
    array = np.asarray(values)
    # A step that shared a factor with the size might never meet some column.
    steps = itertools.count(1 + array.size // _OF_AN_ARRAY)
    step = next(each for each in steps if math.gcd(each, array.size) == 1)
    return hash(array.flat[::step].tobytes()) if array.dtype.kind in "biuf" else 0
