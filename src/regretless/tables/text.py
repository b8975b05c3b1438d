"""Tables whose cells are all text: delimited files and workbooks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from regretless.core.errors import InputError, listed
from regretless.tables.cells import trimmed, unguarded
from regretless.tables.files import File
from regretless.tables.grid import CellGrid
from regretless.tables.inference import ColumnType, TypeInference
from regretless.tables.names import ColumnSelection
from regretless.tables.spool import Spool
from regretless.tables.table import Table, within

_LINE_BITS = 40  # a place holds the file's number above these


class _Block(NamedTuple):
    names: list[str]
    places: np.ndarray
    cells: pl.DataFrame  # one column, row after row

    def columns(self, names: Sequence[str]) -> pl.Series:
        """Their cells, column after column."""
        position = {name: at for at, name in enumerate(self.names)}
        starts = np.arange(0, len(self.cells), len(self.cells) // len(self.places))
        picked = np.add.outer([position[name] for name in names], starts).ravel()
        return trimmed(unguarded(self.cells.to_series().gather(picked)))


class TextTable(Table):
    """Its files are split into cells once, and are typed together."""

    typed = False

    def __init__(self, files: Sequence[File], read_grid: Callable[[File], CellGrid]) -> None:
        self.files, self._read_grid = files, read_grid
        with within(files[0], files):
            self._first = read_grid(files[0])
        self._unread = [self._first]
        self._types: dict[object, dict[str, ColumnType]] = {}

    @cached_property
    def names(self) -> list[str]:
        empty = set(self._first.unnamed)
        for block in self._stored if empty else ():
            empty = {name for name in empty if block.columns([name]).is_null().all()}
        return [name for name in self._first.names if name not in empty]

    @cached_property
    def _stored(self) -> Spool[_Block]:
        stored: Spool[_Block] = Spool()
        for number, file in enumerate(self.files):
            with within(file, self.files):
                grid = self._unread.pop() if self._unread else self._read_grid(file)
                if different := sorted({*grid.names} ^ {*self._first.names}):
                    raise InputError(f"the files differ in their columns {listed(different)}")
                for lines, cells in grid.blocks:
                    places = np.array(lines) + (number << _LINE_BITS)
                    frame = pl.Series(cells, dtype=pl.String).to_frame()
                    stored.append(_Block(grid.names, places, frame))
        return stored

    def blocks(self, selection: ColumnSelection, rows: int) -> Iterator[pl.DataFrame]:
        """Two passes: one to see what each column holds, and one to convert it."""
        inferred = [name for name in selection.columns if name not in selection.text]
        if (types := self._types.get(asked := (*inferred, selection.numbers))) is None:
            inference = TypeInference(inferred, selection.numbers)
            for block in self._stored if inferred else ():
                inference.add(block.columns(inferred), block.places)
            types = self._types[asked] = inference.types(self._where, self._first.separator)
        alike: dict[ColumnType | None, list[str]] = defaultdict(list)
        for name in selection.columns:
            alike[types.get(name)].append(name)
        for block in self._stored:
            columns: dict[str, pl.Series] = {}
            height = len(block.places)
            for kind, names in alike.items():
                cells = block.columns(names) if kind is None else kind.read(block.columns(names))
                columns |= {name: cells.slice(at * height, height) for at, name in enumerate(names)}
            yield pl.DataFrame({name: columns[name] for name in selection.columns})

    def _where(self, place: int) -> str:
        number, line = divmod(place, 1 << _LINE_BITS)
        of_file = f" of {self.files[number].path}" * (len(self.files) > 1)
        return f"{'line' if self._first.separator else 'row'} {line}{of_file}"
