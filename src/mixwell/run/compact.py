"""Hold a fit's draws in less memory, and give them back as they were, bit for bit.

Thousands of fits fill gigabytes, whose first use can take longer than the sampling.
"""

import collections
import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from mixwell.core.random import Shape

# An array that has been made this often is worth its memory.
_MOST_MAKINGS = 32

# Plain types, since a pickled fit holds them.
Narrowed = tuple[np.ndarray, Shape, np.dtype]


def narrowed(array: np.ndarray) -> Narrowed:
    """A statistic (chain, draw): once for each chain if it never changes, or in a smaller type."""
    held, bits = array, array.view(f"u{array.itemsize}")
    if bits.item(0) == bits[0].item(-1) and (bits == bits[:, :1]).all():
        held = array[:, :1].copy()
    elif array.dtype == np.int64 and (kind := np.min_scalar_type(bits.max())).itemsize < 8:
        held = bits.astype(kind)
    return held, array.shape, array.dtype


def widened(held: np.ndarray, shape: Shape, dtype: np.dtype) -> np.ndarray:
    same = held.shape == shape and held.dtype == dtype
    return held if same else np.broadcast_to(held, shape).astype(dtype, "C")


class _Loan(weakref.ref[np.ndarray]):
    """Of an array that a `Remade` has given out."""

    lender: "weakref.ref[Remade]"
    name: str


# Loans that have ended. Python code that ran at their end would swallow Ctrl-C, so they wait here.
_ended = collections.deque[_Loan]()


class Remade(Mapping[str, np.ndarray]):
    """Arrays of these `shapes` that `make` gives by name, each time new, contiguous and the same.

    They behave as if they were held. An array is the same object for as long as it or a view of it
    is in use. A later read of any `Remade` then forgets it, but only if it has not been written to.

    Attributes:
        portable: whether a pickle holds the arrays. Otherwise it holds `make`, and so machine code.
    """

    def __init__(self, shapes: dict[str, Shape], make: Callable[[str], np.ndarray]) -> None:
        self.shapes, self._make, self.portable = shapes, make, True
        self._makings, self._lock = dict.fromkeys(shapes, 0), threading.RLock()
        self._made: dict[str, np.ndarray] = {}
        self._loans: dict[str, _Loan] = {}
        self._held: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        with self._lock:
            found = self._held[name] if name in self._held else self._lent(name)
        with contextlib.suppress(IndexError):
            while True:
                if (lender := (loan := _ended.popleft()).lender()) is not None:
                    lender._settle(loan)
        return found

    def _lent(self, name: str) -> np.ndarray:
        if name in self._loans and (lent := self._loans[name]()) is not None:
            return lent
        if name not in self._made:
            self._makings[name] += 1
            made = self._make(name)
            if self._makings[name] >= _MOST_MAKINGS or not made.size:
                return self._held.setdefault(name, made)
            self._made[name] = made
        # Through a buffer, or its views would keep the array behind it alive in its place.
        lent = np.asarray(self._made[name].data)
        loan = _Loan(lent, _ended.append)
        loan.lender, loan.name, self._loans[name] = weakref.ref(self), name, loan
        return lent

    def _settle(self, loan: _Loan) -> None:
        with self._lock:
            if self._loans.get(loan.name) is loan:
                made = self._made[loan.name]
                if (_bytes(made) != _bytes(self._make(loan.name))).any():
                    self._held[loan.name] = made
                del self._loans[loan.name], self._made[loan.name]

    def __contains__(self, name: object) -> bool:
        return name in self.shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def __reduce__(self) -> tuple[Any, ...]:
        return (dict, (dict(self),)) if self.portable else (Remade, (self.shapes, self._make))


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def shapes_of(arrays: Mapping[str, Any]) -> dict[str, Shape]:
    """Without making any array."""
    return arrays.shapes if isinstance(arrays, Remade) else {k: x.shape for k, x in arrays.items()}
