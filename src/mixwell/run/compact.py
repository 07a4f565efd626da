"""Hold a fit's draws in less memory, and give them back as they were, bit for bit.

Thousands of fits fill gigabytes, and the first use of that memory takes longer than the sampling.
"""

import functools
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

# An array that has been made this often is worth its memory.
_MOST_MAKINGS = 8

# Plain types, since a pickled fit holds them.
Narrowed = tuple[np.ndarray, tuple[int, ...], np.dtype]


def narrowed(array: np.ndarray) -> Narrowed:
    """A statistic (chain, draw): once for each chain if it never changes, or in a smaller type."""
    held, bits = array, array.view(f"u{array.itemsize}")
    if bits.item(0) == bits[0].item(-1) and (bits == bits[:, :1]).all():
        held = array[:, :1].copy()
    elif array.dtype == np.int64 and (kind := np.min_scalar_type(bits.max())).itemsize < 8:
        held = bits.astype(kind)
    return held, array.shape, array.dtype


def widened(held: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    same = held.shape == shape and held.dtype == dtype
    return held if same else np.broadcast_to(held, shape).astype(dtype, "C")


class Remade(Mapping[str, np.ndarray]):
    """Arrays that `make` gives by name, each time new, contiguous and the same.

    They behave as if they were held. An array is the same object for as long as it or a view of it
    is in use, and is then forgotten only if nothing has been written to it.

    Attributes:
        portable: whether a pickle holds the arrays. Otherwise it holds `make`, and so machine code.
    """

    def __init__(self, names: Iterable[str], make: Callable[[str], np.ndarray]) -> None:
        self._make, self.portable = make, True
        self._held: dict[str, np.ndarray] = {}
        self._lent: dict[str, weakref.ref[np.ndarray]] = {}
        self._makings = dict.fromkeys(names, 0)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise KeyError(name)
        if name in self._lent and (lent := self._lent[name]()) is not None:
            return lent
        if name in self._held:
            return self._held[name]
        made = self._make(name)
        self._makings[name] += 1
        if self._makings[name] >= _MOST_MAKINGS or not made.size:
            return self._held.setdefault(name, made)
        # Through a buffer, or its views would keep `made` alive in its place.
        lent = np.asarray(made.data)
        returned = functools.partial(_hold_if_changed, self._held, name, made, zlib.crc32(made))
        self._lent[name] = weakref.ref(lent, returned)
        return lent

    def __contains__(self, name: object) -> bool:
        return name in self._makings

    def __iter__(self) -> Iterator[str]:
        return iter(self._makings)

    def __len__(self) -> int:
        return len(self._makings)

    def __reduce__(self) -> tuple[Any, ...]:
        return (dict, (dict(self),)) if self.portable else (Remade, (self._makings, self._make))


def _hold_if_changed(held: dict[str, Any], name: str, made: Any, checksum: int, _: Any) -> None:
    if zlib.crc32(made) != checksum:
        held[name] = made
