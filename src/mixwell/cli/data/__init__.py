"""Read a data file, and give each model its arguments from it by name."""

import contextlib
import inspect
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from mixwell.cli.data import delimited, parquet, stan_json
from mixwell.cli.data.cells import DECIMALS
from mixwell.cli.data.contents import Contents, folded, listed
from mixwell.cli.model_files import Named, loaded
from mixwell.core.errors import ArgumentError, DataError, MixwellError
from mixwell.models import Model

MOST_BYTES = 50_000_000
_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".parquet", ".pq")

data_option = click.option(
    "--data", metavar="FILE", help="CSV, Parquet or JSON with the model's arguments, by name."
)
decimal_option = click.option(
    "--decimal", type=click.Choice(DECIMALS), help="For a CSV file in which 1,234 is ambiguous."
)


def check_decimal(data: str | None, decimal: str | None) -> None:
    if decimal and data is None:
        raise click.UsageError("--decimal describes the file that --data names.")


@contextlib.contextmanager
def models_with_data(
    targets: Sequence[str], file: str | None, decimal: str | None
) -> Iterator[tuple[list[str], list[Model]]]:
    """The names and the models of `targets`, with their data. Use them inside, as for `loaded`."""
    models: list[Model] = []
    try:
        with loaded(targets) as found:
            models = with_data(found, file, decimal)
            yield [each.name for each in found], models
    except MixwellError as error:
        whole = [name for each in models for name, x in each.arguments.items() if _is_whole(x)]
        if file and whole and re.search("integer|whole number", str(error)):
            error.add_note(
                f"The whole numbers of {listed(list(dict.fromkeys(whole)))} are floats, as in 1.0. "
                f"For an index or a size, write them in {file} without a decimal mark."
            )
        raise


def _is_whole(value: Any) -> bool:
    floats = isinstance(value, float | np.ndarray) and np.asarray(value).dtype.kind == "f"
    return floats and bool((value == np.rint(value)).all())


def with_data(found: Sequence[Named], file: str | None, decimal: str | None = None) -> list[Model]:
    """Each model, called with its own arguments from `file`. A ready `Model` takes none.

    `decimal` is "point" or "comma", for a table that does not show which it uses.
    """
    wanted = {parameter.name for each in found for parameter in _parameters(each)}
    values: dict[str, Any] = {}
    names: Sequence[str] = ()
    if file is not None:
        if not wanted:
            raise ArgumentError(
                f"`{found[0].name}` takes no data, or has them already, so {file} would not be "
                "used. Leave out --data, or name a model's function that has arguments."
            )
        with _naming(file):
            contents = _open(Path(os.path.expanduser(file)), wanted, decimal)
            values, names = contents.take(wanted), contents.names
    for each in found:
        needed = [p.name for p in _parameters(each) if p.default is p.empty]
        if missing := ", ".join(f"`{name}`" for name in needed if name not in values):
            where = f"which {file} lacks. It has {listed(names)}" if file else "so give --data FILE"
            raise DataError(f"The model `{each.name}` needs {missing}, {where}.")
    if file is not None and not values:
        raise DataError(
            f"{file} has none of the arguments {listed(sorted(wanted))}. It has {listed(names)}."
        )
    for name in sorted(wanted - set(values)):
        if near := [own for own in names if own not in wanted and folded(own) == folded(name)]:
            said = f"{listed(near)} in {file} is not spelled as `{name}`, which keeps its default."
            click.echo(f"Warning: {said}", err=True)
    return [_bound(each, values) for each in found]


def _parameters(found: Named) -> list[inspect.Parameter]:
    if isinstance(found.model, Model):
        return []
    parameters = inspect.signature(found.model).parameters.values()
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _bound(found: Named, values: dict[str, Any]) -> Model:
    if isinstance(found.model, Model):
        return found.model
    parameters = _parameters(found)
    given = {p.name: values.get(p.name, p.default) for p in parameters}
    first = [given.pop(p.name) for p in parameters if p.kind is p.POSITIONAL_ONLY]
    return found.model(*first, **given)


@contextlib.contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{file}: {error}") from None
    except OSError as error:
        raise DataError(f"{file} cannot be read: {error.strerror or error}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{file}: Line {line} is not UTF-8 text. Save the file as UTF-8; in a spreadsheet, "
            'choose "CSV UTF-8".'
        ) from None


def _open(path: Path, wanted: Collection[str], decimal: str | None) -> Contents:
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise DataError(
            "The format is not known from the name. Save the data as CSV, JSON or Parquet, in a "
            f"file whose name ends in one of {', '.join(_SUFFIXES)}."
        )
    with path.open("rb") as stream:
        content = stream.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise DataError(
            f"The file is over the limit of {MOST_BYTES // 10**6} MB. Read it in the model's file, "
            "and name the ready model: `ready = my_model(x, y)`, and then FILE.py:ready."
        )
    if suffix in (".parquet", ".pq"):
        return parquet.read(content)
    text = content.decode("utf-8-sig")
    if not text.strip():
        raise DataError("The file is empty.")
    return stan_json.read(text) if suffix == ".json" else delimited.read(text, wanted, decimal)
