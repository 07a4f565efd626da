"""How an operation was called for, where the traced program does not show it."""

import math
from typing import NamedTuple

from mixwell.engine.dataflow import Operation
from mixwell.engine.fingerprint import JAX_FOLDER

# These send what they leave out up to so far past the end. Others, such as `insert`, build on them.
_SPARE = {"nonzero": math.inf, "histogram": math.inf, "place": math.inf, "repeat": 1}


class Call(NamedTuple):
    """JAX's `functions` that were running, outermost first, and the bytecode that called it."""

    functions: list[str]
    instruction: bytes


def call_of(operation: Operation) -> Call:
    functions: list[str] = []
    frames = zip(*operation.traceback.raw_frames(), strict=True) if operation.traceback else ()
    for code, offset in frames:
        if not code.co_filename.startswith(JAX_FOLDER):
            return Call(functions[::-1], code.co_code[offset : offset + 2])
        functions.append(code.co_qualname)
    return Call(functions[::-1], b"")


def spare_places(operation: Operation) -> float:
    """How far past the end an operation's index may go on purpose: 0, unless it is JAX's own."""
    return max((_SPARE.get(name, 0) for name in call_of(operation).functions), default=0)
