"""Find the arrays among a model's arguments, and put tracers or plain copies in their place."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mixwell.core.errors import DataError
from mixwell.core.support.arrays import is_traced, namespace
from mixwell.models import plain_integers

# Gives an argument back, with the given arrays in place of those that were found in it.
Rebuild = Callable[[Sequence[Any]], Any]

TEXT_REMEDY = (
    "Turn it into numbers first: `codes, labels = pandas.factorize(column, sort=True)`. Pass the "
    "codes as data, and the labels to `with_coords`."
)


class Source(NamedTuple):
    """An array of data, with the name and the row labels that its owner knows it by."""

    name: str
    array: np.ndarray
    labels: Any = None
    narrow: bool = False
    wrapped: bool = False  # Whether it was unsigned, and some of it does not fit in int64.

    def row(self, where: Sequence[int]) -> str:
        """Words for one element, such as " at row 3 (label 'b')"; none for a single number."""
        if not len(where):
            return ""
        text = f" at row {where[0]}" if len(where) == 1 else f" at index {list(where)}"
        if self.labels is not None and str(label := self.labels[where[0]]) != str(where[0]):
            text += f" (label '{label}')"
        return text


class Axis(NamedTuple):
    """Labels along one axis of some data, named by their places, or of some sites, by name.

    A stored fit knows the axes of its data by `name`, so those words must not change.
    """

    name: str
    labels: Any
    owners: Sequence[int | str]


class Data:
    """The arrays in a model's arguments, as float64, int64 or bool copies.

    Ints, bools, strings, None, arrays of text and objects of other classes are left as they are.
    `axes` are those with labels. `matrices` gains the columns of each frame that a model stacks.
    """

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.sources: list[Source] = []
        self.text: list[str] = []
        self.axes: list[Axis] = []
        self.matrices: dict[Any, Axis] = {}
        self._parts = {name: self._read(name, value) for name, value in arguments.items()}

    def rebuild(self, arrays: Sequence[Any]) -> dict[str, Any]:
        """The arguments, with `arrays` in place of the sources."""
        return {name: rebuild(arrays) for name, rebuild in self._parts.items()}

    def concrete(self) -> list[Any]:
        """Stand-ins for the sources that NumPy and Python can work on."""
        return [Concrete.of(s) if s.array.ndim else s.array.item() for s in self.sources]

    def _read(self, name: str, value: Any) -> Rebuild:
        if isinstance(value, np.integer | np.bool_):
            value = value.item()
        if value is None or isinstance(value, int | str):
            return lambda _: value
        if is_frame(value):
            return self._read_frame(name, value)
        if isinstance(value, Mapping):
            items = {key: self._read(f"{name}[{key!r}]", item) for key, item in value.items()}
            return lambda arrays: {key: item(arrays) for key, item in items.items()}
        array = None if isinstance(value, tuple) else to_array(value)
        if array is not None and array.dtype.kind in "biuf":
            place, labels = len(self.sources), getattr(value, "index", None)
            labels = labels if hasattr(labels, "names") else None
            wide = widen(array)
            wrapped = array.dtype.kind == "u" and bool((wide < 0).any())
            self.sources.append(Source(name, wide, labels, is_narrow(array), wrapped))
            if labels is not None:
                self.axes.append(Axis(f"`{name}`", labels, (place,)))
            elif hasattr(type(value), "indexes"):  # An array of xarray.
                for dim, index in value.indexes.items():
                    self.axes.append(Axis(f"`{name}` along `{dim}`", index, (place,)))
            return lambda arrays: arrays[place]
        if isinstance(value, list | tuple):
            parts = [self._read(f"{name}[{place}]", item) for place, item in enumerate(value)]
            make = getattr(value, "_make", tuple if isinstance(value, tuple) else list)
            return lambda arrays: make(part(arrays) for part in parts)
        if array is not None:
            self.text.append(name)
        return lambda _: value if array is None else array

    def _read_frame(self, name: str, frame: Any) -> Rebuild:
        for key in repeated_columns(frame):
            raise DataError(
                f"The data frame `{name}` has more than one column named {key!r:.80}. Rename "
                "or drop the others, or pass `.to_numpy()` if the model needs only a matrix."
            )
        first = len(self.sources)
        columns = {key: self._read(f"{name}[{key!r}]", frame[key]) for key in frame.columns}
        places, matrices = range(first, len(self.sources)), self.matrices

        def stacked(keys: list[Any]) -> None:
            matrices[name, *keys] = Axis(f"the columns of `{name}`", keys, places)

        return lambda arrays: Table({k: c(arrays) for k, c in columns.items()}, len(frame), stacked)


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def repeated_columns(value: Any) -> list[Any]:
    """The names that more than one column has, if `value` is a data frame."""
    counts = Counter(value.columns if is_frame(value) else ())
    return [key for key, count in counts.items() if count > 1]


def to_array(value: Any) -> np.ndarray | None:
    """`value` in NumPy, with NaN for a missing number; None if it is not like an array."""
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan) if value.mask.any() else value.data
    if isinstance(value, jax.Array) and not isinstance(value.dtype, np.dtype):
        return None
    if not (isinstance(value, float | int | list | tuple | range) or hasattr(value, "__array__")):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind != "O" or array.size == 0:
        return array
    items = [np.nan if is_missing(item) else item for item in array.flat]
    if all(map(is_missing, array.flat)) and isinstance(value, list | tuple):
        return None
    if all(isinstance(item, int | float | np.number | np.bool_) for item in items):
        return np.reshape(items, array.shape)
    if all(hasattr(item, "__float__") and np.ndim(item) == 0 for item in items):
        return np.reshape([float(item) for item in items], array.shape)
    return array


def is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType"


def widen(array: np.ndarray) -> np.ndarray:
    """A copy in the one type of its kind that models compute with."""
    return array.astype({"b": np.bool_, "f": np.float64}.get(array.dtype.kind, np.int64), "C")


def is_narrow(value: Any) -> bool:
    """Whether `value` is an array of floats of fewer than 64 bits."""
    return isinstance(value, np.ndarray | np.generic | jax.Array) and value.dtype in _NARROW


_NARROW = (np.dtype(np.float32), np.dtype(np.float16), np.dtype(jnp.bfloat16))


class Table:
    """What a model sees of a data frame: its columns, as arrays.

    `stacked` is told the names of the columns of each matrix that is made of it.
    """

    def __init__(
        self, columns: dict[Any, Any], rows: int, stacked: Callable[[list[Any]], None]
    ) -> None:
        self._columns, self._stacked = columns, stacked
        self.columns = list(columns)
        self.shape = (rows, len(columns))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list):
            return Table({name: self[name] for name in key}, len(self), self._stacked)
        if not isinstance(key, str | int) or key not in self._columns:
            raise DataError(
                f"The data frame has no column {key!r:.80}; it has {self.columns}. Inside a model "
                "a data frame only gives its columns, so select rows before the model is called."
            )
        return self._columns[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._columns:
            raise AttributeError(
                f"The data frame has no column {name!r}; it has {self.columns}. Inside a model a "
                "data frame only gives its columns, so do other work before the model is called.",
                name=name,
                obj=self,
            )
        return self._columns[name]

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._columns)

    def to_numpy(self) -> Any:
        """The matrix of all columns."""
        self._stacked(list(self._columns))
        columns = list(self._columns.values())
        return namespace(*columns).stack(columns, axis=1)

    values = property(to_numpy)

    def __matmul__(self, other: Any) -> Any:
        return self.to_numpy() @ other

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.to_numpy(), dtype)


class Concrete(np.ndarray):
    """Data that NumPy can work on, but that a traced value can still index."""

    source: Source | None = None

    @classmethod
    def of(cls, source: Source) -> "Concrete":
        # A copy, so that a model that writes to its data leaves the source whole.
        array = source.array.copy().view(cls)
        array.source = source
        return array

    @property
    def at(self) -> Any:
        return jnp.asarray(np.asarray(self)).at

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        if is_traced(*parts):
            return jnp.asarray(np.asarray(self))[key]
        for axis, part in enumerate(parts[: self.ndim]):
            if part is None or part is Ellipsis or getattr(part, "dtype", None) == np.bool_:
                break
            if isinstance(part, Concrete) and part.dtype.kind in "iu":
                part._check_as_index(self.shape[axis])
        return super().__getitem__(key)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if context is not None:
            plain_integers.watch(array, *context[:2])
        return np.asarray(array)[()] if array.ndim == 0 else array.view(Concrete)

    def _check_as_index(self, length: int) -> None:
        values = np.asarray(self)
        plain_integers.watch_index(values, length)
        stray = np.argwhere((values < 0) | (values >= length))
        if len(stray):
            raise index_error(self.source, values, tuple(stray[0].tolist()), length, "")


def index_error(
    source: Source | None, values: np.ndarray, where: tuple[int, ...], length: int, place: str
) -> DataError:
    """The error for `values[where]`, an index from `source` into an axis of `length`."""
    found = int(values[where])
    same = source is not None and np.array_equal(source.array, values)
    if source is not None and same:
        subject = f"`{source.name}` is {found}{source.row(where)}"
    else:
        origin = "the data" if source is None else f"`{source.name}`"
        rows = source if source and source.array.shape == values.shape else Source("", values)
        subject = f"An index computed from {origin} is {found}{rows.row(where)}"
    if found == -1 and not same and source is not None and source.array.min() == 0:
        cause = "The data already count from 0, so do not subtract 1."
    elif found < 0:
        cause = (
            "An index from data may not count from the end: pandas gives -1 to a missing or "
            "unknown group. Drop those rows, or give them a group of their own."
        )
    elif values.min() >= 1 and values.max() == length:
        cause = "These numbers seem to start at 1, and Python counts from 0: subtract 1."
    else:
        cause = f"The largest is {values.max()}, which needs a length of {values.max() + 1}."
    return DataError(
        f"{subject}, but it indexes an axis of length {length}, whose indices run from 0 to "
        f"{length - 1}{place and f' ({place})'}. {cause}"
    )
