"""Find where data are measured against a statistic of their own rows, as in `x - x.mean()`."""

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mixwell.engine.dataflow import Dataflow, Operation, Stage

_REDUCTIONS = ("reduce_sum", "reduce_max", "reduce_min")
_MEASURES = ("sub", "div", "mul", "lt", "le", "gt", "ge")
_SAME_NUMBERS = ("broadcast_in_dim", "reshape", "convert_element_type")


class Scaling(NamedTuple):
    """One operand, the `statistic`, is made from rows of `inputs` that the other also reads."""

    operation: Operation
    statistic: int
    inputs: list[int]


def scalings(
    flow: Dataflow, operations: Sequence[Operation], inputs: Sequence[int]
) -> list[Scaling]:
    """Those among `operations`."""
    # For each slot, a bit for each input that it reads, and for each whose rows were reduced.
    read = defaultdict(int, {slot: 1 << place for place, slot in enumerate(inputs)})
    reduced: dict[int, int] = defaultdict(int)
    found = []
    for operation in operations:
        reads, reduces = (
            functools.reduce(operator.or_, (bits[slot] for slot in operation.inputs), 0)
            for bits in (read, reduced)
        )
        if _reduces_rows(operation):
            reduces = reads
        elif operation.name == "stop_gradient":  # A softmax shifts by a maximum that cancels.
            reduces = 0
        for slot in operation.outputs:
            read[slot], reduced[slot] = reads, reduces
        operands = operation.inputs if operation.name in _MEASURES else ()
        for rows, statistic in zip(operands, reversed(operands), strict=True):
            if (both := read[rows] & reduced[statistic]) and _measures(flow, operation, statistic):
                places = [place for place in range(len(inputs)) if both >> place & 1]
                shapes = (flow.avals[s].shape for s in (rows, statistic, inputs[places[0]]))
                if _serves_all_rows(*shapes):
                    found.append(Scaling(operation, statistic, places))
    return found


def row_by_row(flow: Dataflow, slots: Sequence[int]) -> set[tuple[int, ...]]:
    """The outputs of the operations that `slots` need, other than within a statistic.

    `x.std()` centres `x` too, but only on its way to one number.
    """
    operations, _ = flow.behind(slots, lambda slot: _reduces_rows(flow.makers[slot]))
    return {operation.outputs for operation in operations}


def _reduces_rows(operation: Operation) -> bool:
    if operation.name == "sort":  # For a median or a quantile.
        return True
    return operation.name in _REDUCTIONS and min(operation.params["axes"], default=0) == 0


def _measures(flow: Dataflow, operation: Operation, statistic: int) -> bool:
    """Shares, such as `w / w.sum()`, are meant to follow their total."""
    maker = flow.makers[statistic]
    while maker.name in _SAME_NUMBERS:
        maker = flow.makers[maker.inputs[0]]
    share = operation.name == "div" and maker.name == "reduce_sum"
    product = operation.name == "mul" and maker.name not in ("div", "rsqrt")
    return flow.stages[statistic] == Stage.DATA and not (share or product)


def _serves_all_rows(
    rows: tuple[int, ...], statistic: tuple[int, ...], data: tuple[int, ...]
) -> bool:
    """By their shapes. Stacked columns have their rows along a later axis, and a number has one."""
    if not data or not rows:
        return not data
    across = rows[0] != data[0] and data[0] in statistic[1:]
    return statistic[:1] in ((), (1,)) and not across
