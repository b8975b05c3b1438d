"""What every kind of table offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from regretless.core.errors import InputError
from regretless.tables.files import File
from regretless.tables.names import ColumnSelection


class Table(ABC):
    """A table that can be read again and again, and gives the same rows or a refusal."""

    label = "the table"  # what to call it in a message
    files: Sequence[File] = ()
    typed = True  # its columns bring their own types

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def blocks(self, selection: ColumnSelection, rows: int) -> Iterator[pl.DataFrame]:
        """The selected columns under their own names, in blocks of about that many rows."""


@contextmanager
def reading(label: str, files: Sequence[File] = ()) -> Iterator[None]:
    """Whatever goes wrong meanwhile becomes one error that names the source."""
    try:
        try:
            yield
        except (InputError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            for file in files:  # a change is the true cause of whatever followed from it
                file.check_unchanged()
            raise
    except InputError as error:
        raise InputError(f"Cannot read {label}: {error}{'.' * (str(error)[-1] != '?')}") from None
    except OSError as error:
        raise InputError(f"Cannot read {label}: {error.strerror or error}.") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        detail = str(error).partition("\n")[0][:300]
        cause = f"it is cut short or damaged ({detail})" if files else detail
        raise InputError(f"Cannot read {label}: {cause}.") from error


@contextmanager
def within(file: File, files: Sequence[File]) -> Iterator[None]:
    """Says which of several files is at fault."""
    try:
        yield
    except InputError as error:
        raise InputError(f"in {file.path}, {error}") if len(files) > 1 else error from None
