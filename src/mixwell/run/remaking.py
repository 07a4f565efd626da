"""Let a fit's positions stand in for its values, which are then computed when they are read."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from mixwell.core.random import Shape
from mixwell.engine import Program
from mixwell.models import Target
from mixwell.run.columns import Columns
from mixwell.run.compact import Remade, shapes_of
from mixwell.run.density import Density
from mixwell.run.draws import positions

# It is done if what must be held is under this share of the values, and if computing them all takes
# a few milliseconds at most.
_WORTH_IT, _MOST_BYTES, _WORK_A_BYTE = 0.8, 2**23, 8
# A variable under this share of the values is held, so that reading it does not compute them all.
_SLIGHT = 0.03


class _Span(NamedTuple):
    """Some coordinates of the positions, as an array of this form."""

    start: int
    stop: int
    shape: Shape
    dtype: np.dtype


def remade(columns: Columns, density: Density, shown: Target) -> Columns:
    """`columns`, in less memory if that costs little. `density` may be of the padded target."""
    program, data, values = density.values_program, density.target.data, columns.values
    plain = _spans(shown, {k: x for k, x in values.items() if k not in columns.unconstrained})
    whole = sum(x.nbytes for x in (*values.values(), *columns.unconstrained.values()))
    slight = {k: x for k, x in values.items() if k not in plain and x.nbytes < _SLIGHT * whole}
    rows = len(columns.arrays[0]) * columns.draws
    held = 8 * rows * shown.layout.size + sum(x.nbytes for x in (*data, *slight.values()))
    if not (
        held < _WORTH_IT * whole < _MOST_BYTES
        and getattr(program.code, "bounded", False)
        and program.work * rows < _WORK_A_BYTE * whole
        and (found := positions(shown, columns)) is not None
    ):
        return columns
    # The data may be views of what the user can change, and values may be views of padded ones.
    data, slight = tuple(map(np.array, data)), {k: x.copy() for k, x in slight.items()}
    make = _Values(program, data, found, shapes := shapes_of(values), plain, slight)
    coded = functools.partial(_cut, found, _spans(shown, dict(columns.unconstrained)))
    return columns._replace(
        values=Remade(shapes, make), unconstrained=Remade(shapes_of(columns.unconstrained), coded)
    )


def _spans(target: Target, arrays: dict[str, np.ndarray]) -> dict[str, _Span]:
    found = ((each, arrays[each.name]) for each in target.layout.variables if each.name in arrays)
    return {each.name: _Span(each.start, each.stop, x.shape, x.dtype) for each, x in found}


def _cut(found: np.ndarray, spans: dict[str, _Span], name: str) -> np.ndarray:
    start, stop, shape, dtype = spans[name]
    return found[..., start:stop].astype(dtype, "C").reshape(shape)


@dataclasses.dataclass(frozen=True, eq=False)
class _Values:
    program: Program
    data: tuple[np.ndarray, ...]
    positions: np.ndarray
    shapes: dict[str, Shape]
    plain: dict[str, _Span]
    slight: dict[str, np.ndarray]

    def __call__(self, name: str) -> np.ndarray:
        if name in self.plain:
            return _cut(self.positions, self.plain, name)
        if name in self.slight:
            return self.slight[name].copy()
        shape = self.shapes[name]
        return _computed(self)[name][:, *map(slice, shape[2:])].copy().reshape(shape)


@functools.lru_cache(3)
def _computed(values: _Values) -> dict[str, np.ndarray]:
    """One run gives every variable, and a fit's are mostly read together.

    A loop lets go of an array a fit or two later, and it is then compared with these.
    """
    rows = values.positions.reshape(-1, values.positions.shape[2])
    return values.program(values.data, rows, threads=1)
