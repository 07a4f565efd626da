"""How an operation was called for, where the traced program does not show it."""

import os
from typing import NamedTuple

import jax

from mixwell.engine.dataflow import Operation

_JAX = os.path.dirname(jax.__file__) + os.sep
# These send what they leave out to an index out of range. Others, such as `insert`, build on them.
_DROPPING = frozenset({"nonzero", "repeat", "histogram", "place"})


class Call(NamedTuple):
    """JAX's `functions` that were running, outermost first, and the bytecode that called it."""

    functions: list[str]
    instruction: bytes


def call_of(operation: Operation) -> Call:
    functions: list[str] = []
    frames = zip(*operation.traceback.raw_frames(), strict=True) if operation.traceback else ()
    for code, offset in frames:
        if not code.co_filename.startswith(_JAX):
            return Call(functions[::-1], code.co_code[offset : offset + 2])
        functions.append(code.co_qualname)
    return Call(functions[::-1], b"")


def drops_on_purpose(operation: Operation) -> bool:
    """Whether an operation's index is JAX's own, and may be out of range."""
    return not _DROPPING.isdisjoint(call_of(operation).functions)
