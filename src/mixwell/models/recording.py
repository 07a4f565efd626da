"""Trace a model with its data, and turn JAX's complaints into errors that teach."""

import dis
import inspect
import linecache
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from mixwell.core.errors import DataError, MixwellError, ModelError
from mixwell.core.results import Problem
from mixwell.engine.integers import Cause
from mixwell.engine.keys import digest
from mixwell.engine.tracing import Tape, Trace, trace
from mixwell.models import plain_integers
from mixwell.models.context import Context
from mixwell.models.data import TEXT_REMEDY, Data, Source, is_narrow, repeated_columns, to_array
from mixwell.models.introspection import is_installed, reachable
from mixwell.models.model import Model
from mixwell.models.sites import Site

_NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)
_WRONG = "{row} ({place}), so the model has a wrong number."
_INTEGER_FAULTS: dict[Cause, str] = {
    "overflow": "Integer arithmetic{on} overflows" + _WRONG + " Compute with floats, as in "
    "`x.astype(float) ** 6` or `2.0 ** k`.",
    "negative power": "Integer arithmetic{on} takes a negative power" + _WRONG + " Make the base a "
    "float, as in `10.0 ** k`.",
    "zero divisor": "Integer arithmetic{on} divides by zero" + _WRONG + " Drop such rows, or write "
    "`jnp.where(n != 0, k // n, 0)`.",
    "truncation": "A float is put into an array of integers or booleans ({place}), and loses its "
    "fraction. Convert that array first, as in `jnp.zeros_like(k, float)` or `k.astype(float)`. "
    "If you mean this, convert the float with `.astype(int)`.",
    "logical sum": "Arithmetic{on} adds booleans ({place}), for which True + True is True, not 2. "
    "To count, convert them with `.astype(int)`. For either of two, write `a | b`.",
    "inverted flags": "Arithmetic{on} applies `~` to integers ({place}), which turns 0 and 1 into "
    "-1 and -2. Write `1 - x` or `x == 0`.",
    "integer mask": "An index has a 0 or 1 for each element ({place}), so it picks the first two "
    "over and over. For a mask, write `x[flags == 1]`. If you mean this, write `x[:2][flags]`.",
}


@dataclass
class Recording:
    """One trace of a model. `written` is the user's function, in which captured data have names.

    `numpy_faults` are the causes and lines of NumPy's wrong integers, in a `concrete` trace.
    `doubts` and `reusable`, which is for other data of the same shapes, are set by `check_plain`.
    """

    trace: Trace
    sites: list[Site]
    data: Data
    written: Any
    concrete: bool
    narrow: list[str]
    numpy_faults: list[tuple[Cause, str]]
    doubts: list[Problem] = field(default_factory=list)
    reusable: bool = True

    def of_kind(self, *kinds: str) -> list[Site]:
        return [site for site in self.sites if site.kind in kinds]

    def source(self, place: int) -> Source | None:
        """What the user calls one of the trace's inputs, if it has a name."""
        if not self.concrete and place < len(self.data.sources):
            return self.data.sources[place]
        return self.named(self.trace.inputs[place])

    def named(self, array: np.ndarray) -> Source | None:
        """The argument, or else the captured variable, that holds just these values."""
        candidates = [*self.data.sources, *Data(_captured(self.written)).sources]
        equal = (s for s in candidates if np.array_equal(s.array, array, equal_nan=True))
        return next(equal, None)

    def problems(self) -> list[Problem]:
        """What is known to be wrong before any draw is made."""
        return [*self.doubts, *self._wrong_integers(), *self._few_digits()]

    def _wrong_integers(self) -> list[Problem]:
        names = row = ""
        for source in filter(self._is_read, (s for s in self.data.sources if s.wrapped)):
            row = source.row(np.argwhere(source.array < 0)[0].tolist())
            message = (
                f"`{source.name}` is too large for int64{row}, so the model has a wrong number. "
                "Pass floats, or for identifiers their codes from `pandas.factorize`."
            )
            return [Problem("integer_arithmetic", message)]
        if self.numpy_faults:
            cause, place = self.numpy_faults[0]
        elif found := self.trace.wrong_integer():
            (_, cause, shape, where), inputs, place = found
            sources = [source for source in map(self.source, inputs) if source is not None]
            names = f" on {', '.join(f'`{s.name}`' for s in sources[:6])}" * bool(sources)
            row = next((s.row(where) for s in sources if s.array.shape == shape), "")
        else:
            return []
        message = _INTEGER_FAULTS[cause].format(on=names, row=row, place=place)
        return [Problem("integer_arithmetic", message)]

    def _is_read(self, source: Source) -> bool:
        outputs = [n for site in self.sites for n in (site.value, *site.parameters)]
        return self.concrete or any(self.source(n) is source for n in self.trace.inputs_of(outputs))

    def _few_digits(self) -> list[Problem]:
        names = [source.name for source in self.data.sources if source.narrow] + self.narrow
        if any(is_narrow(value) for _, value in reachable(self.written)):
            names += [name for name, value in _captured(self.written).items() if is_narrow(value)]
        if names:
            found = f"{', '.join(f'`{name}`' for name in dict.fromkeys(names))}: float32 data"
        elif place := self.trace.float32_place:
            found = f"A float32 value is used at {place}"
        else:
            return []
        message = (
            f"{found}, good to only 7 digits. `jax.numpy` makes float32 outside mixwell's calls, "
            "so build data and constants with NumPy, as float64, or make them inside the model; "
            "and ask for no float32 there."
        )
        return [Problem("float32", message)]


def record(model: Model, make_context: Callable[[Tape], Context], written: Any = None) -> Recording:
    """Trace `model`, with its data as arguments if it can do without their values.

    If it cannot, it is traced with NumPy data; and if it needs what `jax.numpy` makes of those,
    once more with such work done at once.
    """
    data = Data(model.arguments)

    def attempt(concrete: bool, eager: bool = False) -> Recording:
        contexts = []

        def run(tape: Tape, *arrays: Any) -> None:
            contexts.append(make_context(tape))
            arguments = data.rebuild(data.concrete() if concrete else arrays)
            if eager:
                with jax.ensure_compile_time_eval():
                    model.run(contexts[0], arguments)
            else:
                model.run(contexts[0], arguments)

        arrays = [] if concrete else [source.array for source in data.sources]
        with plain_integers.faults() as faults:
            traced = trace(run, arrays, captures_data=concrete)
        sites, narrow = list(contexts[0]._sites.values()), contexts[0]._narrow
        traced.key = digest(traced.key, [site.roles for site in sites])
        function = written or model.function
        return Recording(traced, sites, data, function, concrete, narrow, faults)

    try:
        recording = attempt(concrete=False)
        # A black box may have captured the data, and will run when their tracers are long dead.
        if not (data.sources and any(site.call for site in recording.sites)):
            return recording
    except Exception as error:
        failure = error
    if data.sources:
        try:
            return attempt(concrete=True)
        except Exception as error:
            failure = error
    if isinstance(failure, _NEEDS_VALUES):
        try:
            return attempt(concrete=bool(data.sources), eager=True)
        except Exception as error:
            failure = error
    lesson = _lesson(failure, data)
    if lesson is None:
        raise failure
    raise lesson from failure


def _lesson(error: Exception, data: Data) -> MixwellError | None:
    """The error to raise in place of one from JAX or NumPy; None for the user's own."""
    if isinstance(error, MixwellError):
        return None
    frames = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    own = [frame for frame in frames if not is_installed(frame[0])] or frames
    code = linecache.getline(*own[-1]).strip()
    place = f"{own[-1][0]}, line {own[-1][1]}" + (f": `{code}`" if code else "")
    said = str(error).strip().partition("\n")[0].rstrip(".")
    if isinstance(error, jax.errors.TracerBoolConversionError):
        return ModelError(
            f"Python asked whether a value that depends on the unknowns is true ({place}). `if`, "
            "`while`, `and`, `or`, `max` and `min` cannot be traced: use `jnp.where(test, a, b)`, "
            "`&`, `|`, `jnp.maximum` or `lax.cond`. Or wrap plain Python in `mw.BlackBox`."
        )
    if isinstance(error, jax.errors.TracerArrayConversionError):
        return ModelError(
            f"NumPy or SciPy was given a traced value ({place}). Use `jax.numpy` and `jax.scipy` "
            "on whatever depends on the unknowns: `jnp.exp(x)` for `np.exp(x)`, and "
            "`jnp.asarray(table)[k]` to index a NumPy array. Or wrap the NumPy code in "
            "`mw.BlackBox`, which samples it as it is."
        )
    if isinstance(error, jax.errors.NonConcreteBooleanIndexError):
        return ModelError(
            f"A mask that depends on the unknowns was used as an index ({place}), so the result "
            "has no fixed shape. Use `jnp.where(mask, x, 0)`."
        )
    if isinstance(error, _NEEDS_VALUES):
        return ModelError(
            f"Python needed the number in a traced value ({place}). Use `jax.numpy` in place of "
            "`math`, `float` and `int`, and index arrays, not lists. Shapes and the lengths of "
            "loops cannot depend on the unknowns."
        )
    if isinstance(error, jax.errors.UnexpectedTracerError):
        return ModelError(
            f"A traced value was used outside its trace ({place}). Store none in a global or a "
            "cache, and pass it as an argument to a function with a custom derivative."
        )
    if isinstance(error, AttributeError) and hasattr(getattr(error, "obj", None), "__array__"):
        return ModelError(
            f"{said} ({place}). A model gets each column as a plain array, so call the methods "
            "of pandas and polars before the model."
        )
    if not isinstance(error, TypeError | ValueError | IndexError):
        return None
    text = [name for name in data.text if name.rstrip("']").rpartition("'")[2] in code]
    if text:
        return DataError(f"`{text[0]}` does not hold numbers ({place}). {TEXT_REMEDY}")
    if "shape" in said or "broadcast" in said or "dimension" in said:
        return ModelError(f"Shapes disagree ({place}): {said}.")
    if "immutable" in said or "with a sequence" in said:
        return ModelError(
            f"An element of an array was assigned to ({place}). Use `x = x.at[i].set(value)` on "
            "a `jax.numpy` array, or collect the elements in a list and `jnp.stack` it."
        )
    if "integer" in said and "ndex" in said + type(error).__name__:
        return DataError(
            f"An index is not an integer ({place}). A column of whole numbers becomes floats "
            "when a value is missing: drop those rows, and convert it with `.astype(int)`."
        )
    if isinstance(error, IndexError):
        return ModelError(f"An index is out of range ({place}): {said}. Python counts from 0.")
    return None


def _captured(function: Any) -> dict[str, Any]:
    """The arrays and data frames that a function reads from outside itself, by name."""
    if not inspect.isfunction(function):
        return {}
    code = function.__code__
    loaded = {i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"}
    return {
        name: value
        for name, value in reachable(function)
        if name in (*loaded, *code.co_freevars)
        and not isinstance(value, type | jax.core.Tracer)
        and to_array(value) is not None
        and not repeated_columns(value)
    }
