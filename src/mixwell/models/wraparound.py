"""Notice when NumPy's integers overflow in a model that is run on plain data.

NumPy warns of a zero divisor and refuses a negative power, but its arrays overflow in silence.
"""

import contextlib
import traceback
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from mixwell.engine.integers import wrapped
from mixwell.models.introspection import is_installed

_GROWING = (np.add, np.subtract, np.multiply, np.square, np.power, np.matmul)
_places: ContextVar[list[str] | None] = ContextVar("places", default=None)


@contextlib.contextmanager
def overflows() -> Iterator[list[str]]:
    """A list that is given the first line at which `watch` sees an overflow, if it sees one."""
    places: list[str] = []
    token = _places.set(places)
    try:
        yield places
    finally:
        _places.reset(token)


def watch(result: np.ndarray, function: np.ufunc, operands: Sequence[Any]) -> None:
    """Check the result of a call of a ufunc."""
    places = _places.get()
    if places is None or places or result.dtype.kind != "i" or function not in _GROWING:
        return
    if len(operands) > function.nin:  # It was done in place, so an operand may be gone.
        return
    with np.errstate(all="ignore"):
        unbounded = function(*[np.asarray(operand, float) for operand in operands])
        if unbounded.shape != result.shape or not wrapped(np.asarray(result), unbounded).any():
            return
    own = (x for x in reversed(traceback.extract_stack()) if not is_installed(x.filename))
    places.append(next((f"{x.filename}, line {x.lineno}" for x in own), "an unknown line"))
