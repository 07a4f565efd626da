"""Read a model's Python without running it, to see whether a tracer could mislead it."""

import dis
import enum
import gc
import inspect
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

from mixwell.engine.fingerprint import is_library_file

_TYPE_TESTS = {"isinstance", "type", "__class__", "hasattr", "getattr", "isscalar"}
# An import may bring code that cannot be read yet.
_TYPE_OPERATIONS = {dis.opmap["MATCH_CLASS"], dis.opmap["IMPORT_NAME"]}
_CATCHERS = {"array_equal", "array_equiv", "suppress"}
_STANDARD = os.path.dirname(os.__file__), "<"
_MOST_OBJECTS = 5000


class Risk(enum.Enum):
    """What the code may do with a tracer, with no error, that it would not do with plain data."""

    NONE = "nothing"
    TYPES = "test its type, with one outcome for all data of a shape"
    VALUES = "ask for its value and catch the error"


def is_installed(path: str) -> bool:
    return is_library_file(path) or "-packages" in path or path.endswith("contextlib.py")


def reachable(function: Any, names: Collection[str] = ()) -> Iterator[tuple[str, Any]]:
    """The variables that a function may capture: quick to list, and perhaps too many.

    Its globals are those among `names`, by default the names in its own code.
    """
    if inspect.isfunction(function):
        space, code = function.__globals__, function.__code__
        yield from ((name, space[name]) for name in names or code.co_names if name in space)
        cells: Sequence[Any] = function.__closure__ or ()
        for name, cell in zip(code.co_freevars, cells, strict=True):
            try:
                yield name, cell.cell_contents
            except ValueError:
                continue


def risk_of(function: Any, arguments: Any) -> Risk:
    """That of the user's own code which can be reached from these. It errs towards too much.

    Installed packages are not read, but for the function's own: all of them test types.
    """
    home = str(getattr(function, "__module__", "")).partition(".")[0]
    risk, waiting, seen = Risk.NONE, [function, arguments], {}
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen[id(value)] = value
        if len(seen) > _MOST_OBJECTS:
            return Risk.TYPES
        if type(value) is FunctionType and _is_own(value, home):
            codes = list(_codes(value.__code__))
            names = {name for code in codes for name in code.co_names}
            operations = b"".join(code.co_code[::2] for code in codes)
            if names & _CATCHERS or _has_try(operations):
                return Risk.VALUES
            if names & _TYPE_TESTS or _TYPE_OPERATIONS.intersection(operations):
                risk = Risk.TYPES
            waiting += _globals(value, names)
        elif type(value) is FunctionType and "dispatch" in vars(value):  # `singledispatch`
            risk = Risk.TYPES
        waiting += filter(gc.is_tracked, _parts(value, home))
    return risk


def _is_own(value: FunctionType | type, home: str) -> bool:
    if isinstance(value, FunctionType):  # A decorator's wrapper has a borrowed `__module__`.
        module, file = value.__globals__.get("__name__"), value.__code__.co_filename
    else:
        module = str(getattr(value, "__module__", ""))
        file = getattr(sys.modules.get(module), "__file__", None) or "<built in>"
    package = str(module).partition(".")[0]
    standard = package in sys.stdlib_module_names and file.startswith(_STANDARD)
    return not (standard or is_library_file(file)) and (package == home or not is_installed(file))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _has_try(operations: bytes) -> bool:
    """A `with` compiles to a handler too."""
    handlers, withs = dis.opmap["PUSH_EXC_INFO"], dis.opmap["WITH_EXCEPT_START"]
    return operations.count(handlers) > operations.count(withs)


def _globals(function: FunctionType, names: set[str]) -> list[Any]:
    """All that these names may stand for in a function, or in the modules that it uses."""
    found = [value for _, value in reachable(function, names)]
    opened = set()
    for value in found:  # It grows, as a module may hold a module.
        if issubclass(type(value), ModuleType) and value not in opened:
            opened.add(value)
            found += [vars(value)[name] for name in names & vars(value).keys()]
    return found


def _parts(value: Any, home: str) -> list[Any]:
    """The objects that one holds, found without running any of its code."""
    kind = type(value)
    if kind is FunctionType:
        wrapped = [vars(value).get("__wrapped__")]
        return [value.__defaults__, value.__kwdefaults__] if _is_own(value, home) else wrapped
    if issubclass(kind, type):
        return [*vars(value).values(), *value.__bases__] if _is_own(value, home) else []
    return [] if issubclass(kind, ModuleType) else gc.get_referents(value)
