"""Notice when NumPy gives a wrong integer in a model that is run on plain data.

NumPy warns of a zero divisor and refuses a negative power. But in silence its arrays overflow, add
booleans as `or`, and take flags for positions.
"""

import contextlib
import traceback
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from mixwell.engine.integers import Cause, wrapped
from mixwell.engine.slips import is_mask
from mixwell.models.introspection import is_installed

# By the kind of the result.
_GROWING = {
    "i": (np.add, np.subtract, np.multiply, np.square, np.power, np.matmul),
    "b": (np.add, np.matmul),
}
_faults: ContextVar[list[tuple[Cause, str]] | None] = ContextVar("faults", default=None)


@contextlib.contextmanager
def faults() -> Iterator[list[tuple[Cause, str]]]:
    """A list that is given the cause and line of the first fault that is seen, if any is."""
    found: list[tuple[Cause, str]] = []
    token = _faults.set(found)
    try:
        yield found
    finally:
        _faults.reset(token)


def watch(result: np.ndarray, function: np.ufunc, operands: Sequence[Any]) -> None:
    """Check the result of a call of a ufunc."""
    if (found := _faults.get()) != [] or function not in _GROWING.get(result.dtype.kind, ()):
        return
    if len(operands) > function.nin:  # It was done in place, so an operand may be gone.
        return
    with np.errstate(all="ignore"):
        unbounded = function(*[np.asarray(operand, float) for operand in operands])
        if unbounded.shape != result.shape:
            return
        logical = result.dtype == bool
        wrong = unbounded > 1 if logical else wrapped(np.asarray(result), unbounded)
    if wrong.any():
        found.append(("logical sum" if logical else "overflow", _line()))


def watch_index(index: np.ndarray, length: int) -> None:
    if (found := _faults.get()) == [] and index.shape == (length,) and is_mask(index):
        found.append(("integer mask", _line()))


def _line() -> str:
    own = (x for x in reversed(traceback.extract_stack()) if not is_installed(x.filename))
    return next((f"{x.filename}, line {x.lineno}" for x in own), "an unknown line")
