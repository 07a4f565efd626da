"""Find in a dataflow what JAX would let pass in silence: stray indices, NaN and float32."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import jaxprs_in_params

from mixwell.engine.dataflow import Dataflow, Operation, Stage
from mixwell.engine.evaluate import CALLS, carried

_SAME_NUMBERS = ("broadcast_in_dim", "reshape", "convert_element_type", "copy")


class IndexUse(NamedTuple):
    """The values at `slot` index an axis of `length`, and must lie from `low` to `high`."""

    slot: int
    low: int
    high: int
    length: int
    operation: Operation
    in_scan: bool = False


def index_uses(flow: Dataflow, operations: Sequence[Operation]) -> list[IndexUse]:
    """Every index among `operations` that is known before sampling, as the user wrote it.

    A constant may count from the end. An index from data may not: there -1 means "unknown".
    For a scan, operations are added to `flow` that give the indices of all its steps at once.
    """
    uses = []
    for operation in operations:
        if operation.name == "scan":
            uses += _in_scan(flow, operation)
        for index, length, width in _indexed_axes(flow, operation):
            slot, wraps = _unwrapped(flow, index)
            maker = flow.makers.get(slot)
            # Library functions use the clamping and dropping of their own indices on purpose.
            internal = maker and maker.scope is not None and maker.scope is operation.scope
            if flow.stages[slot] != Stage.VARYING and not internal:
                low = -length if wraps and flow.stages[slot] == Stage.CONSTANT else 0
                uses.append(IndexUse(slot, low, length - width, length, operation))
    return uses


def _indexed_axes(flow: Dataflow, operation: Operation) -> Iterator[tuple[int, int, int]]:
    """For each axis that is indexed: the index's slot, the axis's length, the window's width."""
    name, params, inputs = operation.name, operation.params, operation.inputs
    if name == "dynamic_slice":
        yield from zip(inputs[1:], flow.avals[inputs[0]].shape, params["slice_sizes"], strict=True)
    elif name == "dynamic_update_slice":
        shapes = [flow.avals[slot].shape for slot in inputs[:2]]
        yield from zip(inputs[2:], *shapes, strict=True)
    elif name == "gather" or name.startswith("scatter"):
        fill = params.get("fill_value")
        chosen_fill = fill is not None and np.asarray(fill).dtype.kind == "f" and not np.isnan(fill)
        shape, numbers = flow.avals[inputs[0]].shape, params["dimension_numbers"]
        # `vmap` turns a dynamic slice into a clipping gather, but one that drops no axis.
        dropped = numbers.collapsed_slice_dims if name == "gather" else numbers.inserted_window_dims
        if chosen_fill or (params["mode"] == lax.GatherScatterMode.CLIP and dropped):
            return
        axes = numbers.start_index_map if name == "gather" else numbers.scatter_dims_to_operand_dims
        widths = params.get("slice_sizes", (1,) * len(shape))
        columns: Sequence[int] = inputs[1:2]
        if len(axes) > 1:
            joined = flow.makers.get(bare(flow, inputs[1]))
            columns = joined.inputs if joined and joined.name in ("concatenate", "stack") else ()
        if len(columns) == len(axes):
            for column, axis in zip(columns, axes, strict=True):
                yield column, shape[axis], widths[axis]


def bare(flow: Dataflow, slot: int) -> int:
    """The first slot that held these integers, before any change of shape or width."""
    while (maker := flow.makers.get(slot)) and maker.name in _SAME_NUMBERS:
        if flow.avals[maker.inputs[0]].dtype.kind not in "iu":
            break
        slot = maker.inputs[0]
    return slot


def _unwrapped(flow: Dataflow, slot: int) -> tuple[int, bool]:
    """The index from before JAX's `i + length if i < 0 else i`, and whether that was applied."""
    slot = bare(flow, slot)
    choice = flow.makers.get(slot)
    if choice and choice.name == "select_n" and len(choice.inputs) == 3:
        test, plain, shifted = choice.inputs
        addition, comparison = flow.makers.get(shifted), flow.makers.get(test)
        if addition and addition.name == "add" and (not comparison or comparison.name == "lt"):
            # A literal has a new slot at each use.
            first = addition.inputs[0]
            if first == plain or (first in flow.constants and plain in flow.constants):
                return bare(flow, plain), True
    return slot, False


def _scan_inputs(params: dict[str, Any]) -> tuple[int, int]:
    """How many of a scan's inputs are constant, and how many are carried."""
    if "num_consts" in params:
        return params["num_consts"], params["num_carry"]
    constant, carries, _ = params["ft_in"].unpack()
    return len(constant), len(carries)


def _in_scan(flow: Dataflow, scan: Operation) -> list[IndexUse]:
    """Indices that come from a scan's constants, its scanned arrays and its counters."""
    closed, length = scan.params["jaxpr"], scan.params["length"]
    fixed, carries = _scan_inputs(scan.params)
    body = Dataflow()
    inputs = [
        body.slot(variable.aval, flow.stages[slot])
        for variable, slot in zip(closed.jaxpr.invars, scan.inputs, strict=True)
    ]
    strides = {}
    draft = Dataflow()
    draft_inputs = [draft.slot(aval, Stage.VARYING) for aval in body.avals]
    for place, result in enumerate(draft.include(closed, draft_inputs)[:carries], start=fixed):
        step = draft.makers.get(result)
        counts = step and step.name in ("add", "sub") and step.inputs[0] == draft_inputs[place]
        if step and counts and not draft.avals[result].shape and step.inputs[1] in draft.constants:
            stride = draft.constants[step.inputs[1]]
            strides[place] = stride if step.name == "add" else -stride
        else:
            body.stages[place] = Stage.VARYING
    body.include(closed, inputs)
    uses = index_uses(body, list(body.operations))
    slots = [use.slot for use in uses]
    places = [slot for slot in body.behind(slots)[1] if slot < len(inputs)]

    def one_step(step: Any, *values: Any) -> list[Any]:
        known = dict(zip(places, values, strict=True))
        for place in strides.keys() & known.keys():
            known[place] = known[place] + step.astype(known[place].dtype) * strides[place]
        return body.replay(slots, body.constants | known)

    def all_steps(*values: Any) -> list[Any]:
        axes = [0 if place >= fixed + carries else None for place in places]
        return jax.vmap(one_step, (0, *axes))(jnp.arange(length), *values)

    if not uses:
        return []
    outer = [scan.inputs[place] for place in places]
    shapes = [jax.ShapeDtypeStruct(flow.avals[s].shape, flow.avals[s].dtype) for s in outer]
    stacked = flow.include(jax.make_jaxpr(all_steps)(*shapes), outer)
    return [use._replace(slot=slot, in_scan=True) for use, slot in zip(uses, stacked, strict=True)]


def blind_to_nan(flow: Dataflow, operations: Sequence[Operation], slots: Sequence[int]) -> set[int]:
    """Those of `slots` that are computed with, while nothing tests them for NaN or masks them."""
    used: set[int] = set()
    tested = []
    for operation in operations:
        if operation.name != "select_n":
            used.update(operation.inputs)
        is_nan = operation.name in ("ne", "eq") and len(set(operation.inputs)) == 1
        if is_nan or operation.name == "is_finite":
            tested += [slot for slot in operation.inputs if flow.stages[slot] == Stage.DATA]
    return used.intersection(slots).difference(flow.behind(tested)[1])


def parts_used(flow: Dataflow, outputs: Sequence[int], source: int) -> list[int]:
    """`source`, or the parts that indexing takes from it, as `outputs` go on to use them."""
    parts, used = {source}, set(outputs) - {source}
    for operation in flow.behind(outputs)[0]:
        moves = carried(operation.name, operation.params, len(operation.inputs))
        if moves and flow.stages[operation.outputs[0]] != Stage.VARYING:
            parts.update(operation.outputs if parts.intersection(operation.inputs) else ())
        else:
            used.update(operation.inputs)
    return sorted(parts & used)


def narrow_operation(flow: Dataflow, operations: Sequence[Operation]) -> Operation | None:
    """The first operation that takes or gives a float of fewer than 64 bits."""
    for operation in operations:
        avals = [flow.avals[slot] for slot in (*operation.inputs, *operation.outputs)]
        if any(map(_narrow, avals)) or _narrow_inside(operation.name, operation.params):
            return operation
    return None


def _narrow(aval: Any) -> bool:
    dtype = getattr(aval, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.name in ("float32", "float16", "bfloat16")


def _narrow_inside(name: str, params: dict[str, Any]) -> bool:
    if name not in ("scan", "while", "cond", *CALLS):
        return False
    return any(
        any(_narrow(atom.aval) for atom in (*equation.invars, *equation.outvars))
        or _narrow_inside(equation.primitive.name, equation.params)
        for jaxpr in jaxprs_in_params(params)
        for equation in jaxpr.eqns
    )
