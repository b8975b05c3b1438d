"""Opening a file in one of Vowpal Wabbit's formats."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import repeat

from regretless.core.errors import InputError, shown
from regretless.logs.options import ReadOptions
from regretless.logs.source import LogSource
from regretless.logs.vw.dsjson import read_dsjson
from regretless.logs.vw.events import Parsed
from regretless.logs.vw.part import EventsPart
from regretless.logs.vw.text import read_text
from regretless.tables.files import File
from regretless.tables.paths import local_path
from regretless.tables.table import reading

# Each format's reader, and the number that it gives to an event's first action.
_READERS: dict[str, tuple[Callable[[Iterable[str]], Iterator[Parsed]], int]] = {
    "vw": (read_text, 0),
    "dsjson": (read_dsjson, 1),
}


def open_events(format: str, source: object, given: ReadOptions) -> LogSource:
    if not isinstance(source, str | os.PathLike | File) or "://" in str(source):
        raise InputError(f"--format {format} reads one local file, not {shown(source)}.")
    if given.action or given.reward or given.trials or not given.needs_propensity:
        raise InputError(
            f"--format {format} records each action, reward and propensity itself. Leave out "
            "--action, --reward, --trials, --propensity, --randomized and --estimate-propensity."
        )
    if (
        named := given.advice
        or given.time
        or next(iter([*given.extra, *(given.worth or ())]), None)
    ):
        raise InputError(f"--format {format} has no columns, so none is named {shown(named)}.")
    name = source.path if isinstance(source, File) else os.fsdecode(source)
    read, first_position = _READERS[format]
    part = EventsPart(name, first_position, given.context, given.unit or None)
    with reading(name):
        file = source if isinstance(source, File) else File.at(local_path(name))
        file.check_format()
        with closing(file.lines(given.encoding)) as lines:
            # Files joined with `cat` keep each one's byte-order mark.
            notes = part.fill(read(filter(None, map(str.removeprefix, lines, repeat("\ufeff")))))
    if part.left_out:
        counts = ", ".join(f"{count:,} {why}" for why, count in sorted(part.left_out.items()))
        total = part.events + part.left_out.total()
        notes.insert(0, f"Left out of {total:,} events: {counts}.")
    if not part.events:
        raise InputError(" ".join([f"Cannot read {name}: it has no event to use.", *notes]))
    return LogSource(file, name, given, [part], given.objective, True, tuple(notes))
