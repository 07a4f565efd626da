"""Check that a model means the same with tracers for its data as with their plain values.

Most Python that needs a value raises an error for a tracer, and the model is then traced with NumPy
data. But `isinstance(x, float)` is just false, and `np.array_equal` catches the error.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.core import forks
from mixwell.core.results import Problem
from mixwell.core.support import Support
from mixwell.core.support.arrays import Shape
from mixwell.dist import Distribution
from mixwell.engine.tracing import Tape, trace
from mixwell.models.context import Context
from mixwell.models.introspection import Risk, risk_of
from mixwell.models.model import Model
from mixwell.models.recording import Recording
from mixwell.models.sites import Output, leaves_in

# Within the range that chains start from. Further out, an adaptive solver might take very long.
_SCALES = (0.5, 2.0, -2.0)
# The two runs round differently, as NumPy does some of the work of one.
_TOLERANCE = 1e-6


def check_plain(model: Model, recording: Recording) -> None:
    """Give `recording` any problem, and say whether it serves for other data of the same shapes."""
    if recording.concrete or not recording.data.sources:
        return
    risk = risk_of(recording.written, model.arguments)
    if any("Tracer" in site.name for site in recording.sites) and risk is Risk.NONE:
        risk = Risk.TYPES  # As in `f"q{level}"`.
    recording.reusable = risk is not Risk.VALUES
    # The comparison may need XLA.
    if risk is not Risk.NONE and not forks.forked and (found := _difference(model, recording)):
        message = (
            f"The model is run with JAX's tracers in place of its floats and arrays, but {found}. "
            "A tracer fails `isinstance(x, float)`, `np.isscalar` and `np.array_equal`, and may "
            "send a `try` to its `except`. Test with `x is None` or `np.ndim(x)`, or make the "
            "test before the model is called."
        )
        recording.doubts.append(Problem("traced_data", message))


class _Declarations(Context):
    """Notes what is declared, and computes no density. A value that is not given is an unknown."""

    def __init__(self, tape: Tape, coords: Any) -> None:
        super().__init__(tape, coords)
        self.shapes: list[Shape] = []

    def _draw(
        self, name: str, distribution: Distribution, shape: Shape, restricted: Support | None
    ) -> tuple[Any, dict[str, Any]]:
        support = distribution.support if restricted is None else restricted
        self.shapes.append(support.free_shape(shape))
        value, _ = support.constrain(self._tape.unknown(self.shapes[-1]))
        return value, {}

    def _observe(
        self, name: str, distribution: Distribution, shape: Shape, value: Any, drop: bool
    ) -> tuple[Any, dict[str, Any]]:
        return self._draw(name, distribution, shape, None) if value is None else (value, {})

    def _completed(self, name: str, distribution: Distribution, value: Any) -> Any:
        return value


class _Outline:
    """The sites of one run of a model, with `plain` for its data, or else with tracers."""

    def __init__(self, model: Model, recording: Recording, plain: Sequence[Any] = ()) -> None:
        def run(tape: Tape, *traced: Any) -> None:
            context = _Declarations(tape, model.coords)
            model.run(context, recording.data.rebuild(plain or traced))
            self.sites, self._shapes = context._sites, context.shapes

        arrays = [] if plain else [source.array for source in recording.data.sources]
        self._trace = trace(run, arrays, captures_data=bool(plain))

    def numbers(self, scale: float) -> dict[str, list[Any]]:
        """Each site's value and parameters, at one arbitrary position."""
        unknowns = [
            self._position(number, shape, scale) for number, shape in enumerate(self._shapes)
        ]
        parts = {n: [Output(s.value), *leaves_in(s.distribution)] for n, s in self.sites.items()}
        # In one pass: each site may depend on all those before it.
        outputs = [x.number for part in parts.values() for x in part if isinstance(x, Output)]
        known = dict(zip(outputs, self._trace.compute(outputs, unknowns), strict=True))
        return {
            name: [known[x.number] if isinstance(x, Output) else x for x in part]
            for name, part in parts.items()
        }

    @staticmethod
    def _position(number: int, shape: Shape, scale: float) -> np.ndarray:
        return scale * np.cos(number + 1 + np.arange(np.prod(shape, dtype=int))).reshape(shape)


@np.errstate(all="ignore")
def _difference(model: Model, recording: Recording) -> str | None:
    data = recording.data
    try:
        traced = _Outline(model, recording)
        expected = [traced.numbers(scale) for scale in _SCALES]
    except Exception:  # It need not run at arbitrary positions, and there is nothing to compare.
        return None
    try:
        try:
            plain = _Outline(model, recording, data.concrete())
        except (AttributeError, TypeError):  # Code for JAX may treat a number as an array.
            numbers = [x if np.ndim(x) else np.asarray(x)[()] for x in data.concrete()]
            plain = _Outline(model, recording, numbers)
        found = [plain.numbers(scale) for scale in _SCALES]
    except Exception as error:
        return f"with their plain values it raises {type(error).__name__} ({error})"
    if (names := list(plain.sites)) != list(traced.sites):
        return f"with their plain values it declares {names}, and not {list(traced.sites)}"
    for name, site in plain.sites.items():
        alike = (site.kind, site.family) == (traced.sites[name].kind, traced.sites[name].family)
        agreements = (_same(a[name], b[name]) for a, b in zip(found, expected, strict=True))
        if not (alike and all(agreements)):
            return f"with their plain values `{name}` is different"
    return None


def _same(ours: list[Any], theirs: list[Any]) -> bool:
    def close(a: Any, b: Any) -> bool:
        if np.asarray(a).dtype.kind not in "biuf" or np.asarray(b).dtype.kind not in "biuf":
            return type(a) is type(b)
        a, b = np.asarray(a, float), np.asarray(b, float)
        size = np.max(np.abs(a), where=np.isfinite(a), initial=1e-6)
        return a.shape == b.shape and np.allclose(a, b, 0, _TOLERANCE * size, equal_nan=True)

    return len(ours) == len(theirs) and all(map(close, ours, theirs))
