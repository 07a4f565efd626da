"""Find operations that an array's type turns into something other than what was meant.

A column of whole numbers is an array of integers, whether it holds measurements or flags. JAX then
does as NumPy does, in silence: it cuts off a fraction that is put into such an array, and takes
flags for positions. And it adds booleans as `or`.
"""

import dis
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mixwell.engine.audit import IndexUse, bare
from mixwell.engine.callers import call_of, spare_places
from mixwell.engine.dataflow import Dataflow, Operation, Stage
from mixwell.engine.evaluate import carried
from mixwell.engine.integers import Cause, Suspect, in_floats

# Functions of JAX that give values the type of the array that they are put into, as does `.at[]`.
_FILLING = ("full_like", "insert", "pad", "piecewise", "fill_diagonal", "put")
_AT = "_IndexUpdateRef."
# `+` and `+=`, whose arguments to this instruction are the same in every Python that has it.
_PLUS = [bytes([dis.opmap["BINARY_OP"], argument]) for argument in (0, 13)]
_ROUNDING = ("floor", "ceil", "round", "sign")
_KEEPING_WHOLE = (
    *("add", "sub", "mul", "neg", "abs", "max", "min", "select_n", "convert_element_type"),
    *("reduce_sum", "cumsum", "scatter-add"),
)
# So few rows of new data may well be in the first two of as many groups.
_LEAST_MASK = 6


def plain_slips(
    flow: Dataflow, operations: Sequence[Operation], uses: Sequence[IndexUse]
) -> Iterator[Suspect]:
    """Those that the traced program shows."""
    inverted = {x.outputs[0]: x for x in operations if x.name == "not" and x.scope is None}
    right = set()
    for operation in operations:
        if operation.name == "and":  # In `a & ~b`, `a` clears the other bits.
            flags = inverted.keys() & {bare(flow, x) for x in operation.inputs}
            right |= flags if len(flags) == 1 else set()
        elif operation.name == "dot_general" and _kind(flow, operation.outputs[0]) == "b":
            yield _suspect(flow, operation, "logical sum", functools.partial(_counts, operation))
    for slot, operation in inverted.items():
        if _kind(flow, slot) == "i" and slot not in right and flow.stages[slot] != Stage.CONSTANT:
            yield _suspect(flow, operation, "inverted flags", _are_flags)
    for use in uses:
        as_long = not use.in_scan and flow.avals[use.slot].shape == (use.length,)
        if as_long and _has_rows(flow, use) and not spare_places(use.operation):
            yield Suspect(use.operation.outputs[0], "integer mask", [use.slot], is_mask)


def ambiguous(flow: Dataflow, operations: Sequence[Operation]) -> list[Operation]:
    """Those that are traced alike whether they were asked for or came about by a type."""
    ends = {x.scope: x.outputs[0] for x in operations if x.scope is not None}

    def is_ambiguous(operation: Operation) -> bool:
        slot = operation.outputs[0]
        if operation.name != "convert_element_type":
            return operation.name == "or" and operation.scope is None and _kind(flow, slot) == "b"
        # A call that returns floats has integers only for its own use.
        results = {_kind(flow, slot), _kind(flow, ends.get(operation.scope, slot))}
        return _kind(flow, operation.inputs[0]) == "f" and results <= set("biu")

    return list(filter(is_ambiguous, operations))


def written_slips(flow: Dataflow, operations: Sequence[Operation]) -> Iterator[Suspect]:
    """Those among the `ambiguous`, as told by the code that called JAX."""
    for operation in operations:
        functions, instruction = call_of(operation)
        if operation.name == "or":
            if instruction in _PLUS:
                yield _suspect(flow, operation, "logical sum", np.logical_and)
        elif any(name in _FILLING or name.startswith(_AT) for name in functions[:1]):
            parts = _fractional_parts(flow, operation.inputs[0])
            yield _suspect(flow, operation._replace(inputs=parts), "truncation", _have_fractions)


def is_mask(index: np.ndarray) -> np.ndarray:
    """Whether an index that is as long as its axis holds flags, and not all the same."""
    return np.array(len(index) >= _LEAST_MASK and _are_flags(index) and np.ptp(index) == 1)


def _has_rows(flow: Dataflow, use: IndexUse) -> bool:
    """Whether what is indexed comes from data along that axis, as effects of groups do not."""
    sources = flow.behind(use.operation.inputs[:1])[1]
    return any(
        use.length in flow.avals[x].shape for x in sources if x not in flow.unknowns.values()
    )


def _suspect(flow: Dataflow, operation: Operation, cause: Cause, test: Callable) -> Suspect:
    """Inputs that depend on the unknowns are taken to fail any test."""
    if any(flow.stages[slot] == Stage.VARYING for slot in operation.inputs):
        return Suspect(operation.outputs[0], cause, (), lambda: np.array(True))
    return Suspect(operation.outputs[0], cause, operation.inputs, test)


def _fractional_parts(flow: Dataflow, slot: int) -> tuple[int, ...]:
    """Floats, known ones where possible, whose being whole makes the value at `slot` whole."""

    def name(slot: int) -> str:
        return flow.makers[slot].name if slot in flow.makers else ""

    def is_opaque(slot: int) -> bool:
        if flow.stages[slot] != Stage.VARYING or _kind(flow, slot) != "f":
            return True
        maker = flow.makers[slot]
        moves = carried(maker.name, maker.params, len(maker.inputs))
        return not (moves or maker.name in _KEEPING_WHOLE)

    sources = flow.behind([slot], is_opaque)[1]
    return tuple(x for x in sources if _kind(flow, x) == "f" and name(x) not in _ROUNDING)


def _have_fractions(*parts: np.ndarray) -> np.ndarray:
    return np.array(any((part % 1 > 0).any() for part in parts))


def _are_flags(values: np.ndarray) -> np.ndarray:
    return np.array(((values == 0) | (values == 1)).all())


def _counts(product: Operation, *factors: np.ndarray) -> np.ndarray:
    """Where a product of booleans adds up more than one."""
    return in_floats(product, factors) > 1


def _kind(flow: Dataflow, slot: int) -> str:
    return getattr(getattr(flow.avals[slot], "dtype", None), "kind", "?")
