"""Run a model forwards: ancestral sampling (Bishop 11.4), with rejection where a prior is cut."""

import functools
import operator
from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mixwell import engine
from mixwell.core.errors import ModelError
from mixwell.core.random import Stream
from mixwell.core.results import Problem
from mixwell.core.support import Integers, Ordered, Range, Support
from mixwell.core.support.arrays import Shape
from mixwell.dist import Distribution, Truncated
from mixwell.dist.univariate import Univariate
from mixwell.engine.tracing import Residual, Tape
from mixwell.models import faults
from mixwell.models.alignment import misaligned
from mixwell.models.context import Context
from mixwell.models.model import Model
from mixwell.models.plain_data import check_plain
from mixwell.models.recording import Recording, record
from mixwell.models.sites import freeze

Arrays = Mapping[str, np.ndarray]

# The first unknowns of a forward trace are the fields of its stream.
_RANDOM = set(range(len(Stream._fields)))
# Each attempt at a draw has its own stretch of the lane's stream.
_STRETCH = np.uint64(2**40)
# Rejection gives up once this many tries have been accepted at under this rate.
_PATIENCE, _LEAST_RATE = 200_000, 1e-4


class ForwardContext(Context):
    """Draws each site, except those that are `given`, which become unknowns of the trace.

    The distribution and support of a `settled` site depend on nothing that is drawn here.
    """

    def __init__(self, tape: Tape, coords: Arrays, given: Arrays, settled: Collection[str]) -> None:
        super().__init__(tape, coords)
        self._stream = Stream(*[tape.unknown((), np.uint64) for _ in Stream._fields])
        self._given, self._settled = given, settled

    def _draw(
        self, name: str, distribution: Distribution, shape: Shape, restricted: Support | None
    ) -> tuple[Any, dict[str, Any]]:
        if name in self._given:
            known = self._given[name]
            if known.shape[1:] != shape:
                raise ModelError(
                    f"`{name}` has shape {shape} in this model, but {known.shape[1:]} in the fit. "
                    f'If it stands for new groups, pass `new=["{name}"]` to draw it afresh.'
                )
            return self._tape.unknown(shape, known.dtype), {}
        if restricted is None:
            value = self._sample(name, distribution, shape)
            return value, {"legal": self._legal(distribution)}
        restricted.free_shape(shape)  # Refuses a shape that does not suit the support.
        value = self._sample(name, self._proposal(name, distribution, restricted), shape)
        if is_sorted(distribution, restricted):
            value = jnp.sort(value, axis=-1)
        if isinstance(restricted, Integers):
            value = value.astype(np.int64)
        return value, {
            "support": freeze(self._tape, restricted),
            "legal": self._legal(distribution),
            "inside": self._test(restricted.contains(value)),
        }

    def _observe(
        self, name: str, distribution: Distribution, shape: Shape, value: Any, drop: bool
    ) -> tuple[Any, dict[str, Any]]:
        drawn = self._sample(name, distribution, shape)
        return drawn, {"legal": self._legal(distribution), "supplied": value is not None}

    def _completed(self, name: str, distribution: Distribution, value: Any) -> Any:
        return value  # It is drawn afresh, gaps and all.

    def _proposal(self, name: str, distribution: Distribution, restricted: Support) -> Distribution:
        bounds = restricted.within if isinstance(restricted, Ordered) else restricted
        # The mass that is cut off is then a constant, so renormalising changes no joint draw.
        cuts = isinstance(bounds, Range) and (bounds.low is not None or bounds.high is not None)
        if name in self._settled and cuts and isinstance(distribution, Univariate):
            return Truncated(distribution, *bounds.ends)  # type: ignore[attr-defined]
        return distribution

    def _sample(self, name: str, distribution: Distribution, shape: Shape) -> Any:
        if not distribution.proper:
            raise ModelError(
                f"`{name}` has the improper distribution {type(distribution).__name__}, from which "
                "nothing can be drawn. Give it a proper one, such as a wide Normal."
            )
        batch = shape[: len(shape) - len(distribution.event_shape)]
        value, self._stream = distribution.draw(self._stream, batch)
        return value

    def _legal(self, distribution: Distribution) -> int | None:
        tests = [holds.all() for holds, _ in distribution.requirements().values()]
        return self._test(functools.reduce(operator.and_, tests, np.True_))


def is_sorted(distribution: Distribution, restricted: Support) -> bool:
    """Every order of exchangeable values is as likely, so ordered ones are drawn and sorted."""
    alike = not distribution.event_shape and distribution.batch_shape[-1:] in ((), (1,))
    return isinstance(restricted, Ordered) and alike


def record_forward(model: Model, given: Arrays, kind: type[ForwardContext]) -> Recording:
    """A first trace finds the cut draws that are settled, and a second makes use of that."""

    def run(settled: Collection[str]) -> Recording:
        return record(model, lambda tape: kind(tape, model.coords, given, settled))

    recording = run(())
    settled = {
        site.name
        for site in recording.of_kind("draw")
        if site.support is not None and not _is_random(recording, site.parameters)
    }
    return run(settled) if settled else recording


class Simulation:
    """A model traced forwards. `given` has a row for each lane; those it draws are `taken`.

    The density is zero outside a `support=` and where a prior's parameter is illegal, so a run
    that meets either is rejected whole: draws follow the restricted joint prior, normalised.
    """

    def __init__(self, model: Model, given: Arrays) -> None:
        self.recording = recording = record_forward(model, given, ForwardContext)
        self.taken = {s.name: given[s.name] for s in recording.of_kind("draw") if s.name in given}
        blank = [np.zeros((), np.uint64)] * len(_RANDOM)
        faults.check_data(recording, model.coords, blank + [v[0] for v in self.taken.values()])
        check_plain(model, recording)
        self._coords = model.coords

    def problems(self) -> list[Problem]:
        """Those of the trace, and the factors that would reweight these draws, but cannot."""
        recording = self.recording
        factors = [s.name for s in recording.of_kind("factor") if _is_random(recording, [s.value])]
        message = (
            f"These draws ignore {', '.join(f'`{name}`' for name in factors)}, as `m.factor` is "
            "part of the likelihood and cannot be simulated. If it is meant to shape the prior, "
            "use `mw.sample` on the model without its observations."
        )
        found = recording.problems() + misaligned(recording, self._coords)
        return found + ([Problem("factor", message)] if factors else [])

    def redrawn(self) -> list[Problem]:
        """A problem if values were supplied for an observation whose draws a later one uses."""
        sites = self.recording.of_kind("observe")
        flow, values = self.recording.trace.dataflow([site.value for site in sites])
        supplied = {slot: x.name for slot, x in zip(values, sites, strict=True) if x.supplied}
        parameters = self.recording.trace.dataflow([n for x in sites for n in x.parameters])[1]
        sources = flow.behind(parameters, supplied.__contains__)[1]
        names = ", ".join(f"`{supplied[slot]}`" for slot in sources if slot in supplied)
        message = (
            f"The values that were passed for {names} are not used: `m.observe` draws them afresh, "
            "and the later observations are predicted from those draws. To predict at your values, "
            "use them in place of what `m.observe` returns. To draw all of them, pass None."
        )
        return [Problem("redrawn", message)] if names else []

    def run(self, streams: Stream, backend: str, threads: int | None) -> dict[str, np.ndarray]:
        """One draw for each stream, of every value that was not taken from `given`."""
        recording, trace = self.recording, self.recording.trace
        made = [s for s in recording.of_kind("draw", "keep", "observe") if s.name not in self.taken]
        tests = [(s, n) for s in made for n in (s.legal, s.inside) if n is not None]
        tests = [(site, test) for site, test in tests if trace.varies(test)]
        cuts = [test for site, test in tests if site.kind == "draw"]
        outputs = ([site.value for site in made], [test for _, test in tests], cuts)
        residual = trace.residual([n for group in outputs for n in group])
        data = trace.data_for(residual)
        lanes = (streams, list(self.taken.values()))
        program = engine.compile(
            functools.partial(_lane, residual, *outputs),
            (data, np.uint64(0), np.uint64(0)),
            lanes,
            backend=backend,
            key=("forward", trace.key, residual.key, *map(tuple, outputs)),
        )
        is_cut = np.array([site.kind == "draw" for site, _ in tests], bool)
        first, last, waiting = 0, 16, np.arange(len(streams.key))
        results: list[np.ndarray] = []
        while waiting.size:
            shared = (data, np.uint64(first), np.uint64(last))
            values, passed, attempts = program(shared, lanes, threads=threads)
            accepted = passed[:, is_cut].all(axis=1)
            for lane, test in np.argwhere(~passed & accepted[:, None])[:1]:
                stream, given = jax.tree.map(operator.itemgetter(lane), lanes)
                unknowns = [*stream._replace(position=attempts[lane] * _STRETCH), *given]
                raise ModelError(
                    f"In some draws `{tests[test][0].name}` cannot be simulated: "
                    f"{faults.illegal(recording, tests[test][0], unknowns)} Keep the parameter "
                    "legal, for example with a `support=` or a narrower prior."
                )
            if results:
                for result, value in zip(results, values, strict=True):
                    result[waiting] = value
            results = results or [np.require(value, requirements="W") for value in values]
            tries = int((attempts + 1 - first).sum())
            if tries >= _PATIENCE and accepted.sum() < _LEAST_RATE * tries:
                worst = tests[int(np.argmax((~passed).sum(axis=0) * is_cut))][0]
                raise ModelError(_hopeless(worst.name, int(accepted.sum()), tries))
            waiting = waiting[~accepted]
            lanes = jax.tree.map(operator.itemgetter(~accepted), lanes)
            first, last = last, 4 * last
        return dict(zip([site.name for site in made], results, strict=True))


def _lane(
    residual: Residual, values: list[int], tests: list[int], cuts: list[int], shared: Any, lane: Any
) -> tuple[list[Any], Any, Any]:
    """The first attempt from `first` that passes every cut, or else the one before `last`."""
    (data, first, last), (stream, given) = shared, lane

    def run(attempt: Any, outputs: list[int]) -> list[Any]:
        return residual(data, [*stream._replace(position=attempt * _STRETCH), *given], outputs)

    def try_one(state: Any) -> Any:
        attempt, _ = state
        return attempt + np.uint64(1), each_holds(run(attempt, cuts)).all()

    attempt = first
    if cuts:
        after, _ = lax.while_loop(lambda s: (s[0] < last) & ~s[1], try_one, (first, np.False_))
        attempt = after - np.uint64(1)
    results = run(attempt, values + tests)
    return results[: len(values)], each_holds(results[len(values) :]), attempt


def each_holds(tests: list[Any]) -> Any:
    return jnp.stack([jnp.all(test) for test in tests]) if tests else jnp.zeros(0, bool)


def _is_random(recording: Recording, outputs: list[int]) -> bool:
    return bool(recording.trace.unknowns_of(outputs) & _RANDOM)


def _hopeless(name: str, accepted: int, tries: int) -> str:
    return (
        f"The prior cannot be drawn by rejection: {accepted:,} of {tries:,} tries met every "
        f"`support=` and had legal parameters, and `{name}` failed most often. Use "
        "`dist.Truncated`, which renormalises and is drawn directly, or `mw.sample` on the model "
        "without its observations."
    )
