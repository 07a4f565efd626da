"""Find where data are measured against a statistic of their own rows, as in `x - x.mean()`."""

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mixwell.engine.dataflow import Dataflow, Operation, Stage

_REDUCTIONS = ("reduce_sum", "reduce_max", "reduce_min")
_MEASURES = ("sub", "div", "lt", "le", "gt", "ge")
_SAME_NUMBERS = ("broadcast_in_dim", "reshape", "convert_element_type")


class Scaling(NamedTuple):
    """One operand, the `statistic`, is made from rows of `inputs` that the other also reads."""

    operation: Operation
    statistic: int
    inputs: list[int]


def scalings(
    flow: Dataflow, operations: Sequence[Operation], inputs: Sequence[int]
) -> list[Scaling]:
    """Those among `operations`. Shares, such as `w / w.sum()`, are meant to follow their total."""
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
            both = read[rows] & reduced[statistic]
            if both and _rescales(flow, operation, rows, statistic):
                places = [place for place in range(len(inputs)) if both >> place & 1]
                found.append(Scaling(operation, statistic, places))
    return found


def _reduces_rows(operation: Operation) -> bool:
    if operation.name == "sort":  # For a median or a quantile.
        return True
    return operation.name in _REDUCTIONS and 0 in operation.params["axes"]


def _rescales(flow: Dataflow, operation: Operation, rows: int, statistic: int) -> bool:
    alike = flow.avals[rows].shape and flow.avals[statistic].shape[:1] in ((), (1,))
    maker = flow.makers[statistic]
    while maker.name in _SAME_NUMBERS:
        maker = flow.makers[maker.inputs[0]]
    share = operation.name == "div" and maker.name == "reduce_sum"
    return bool(alike) and not share and flow.stages[statistic] == Stage.DATA
