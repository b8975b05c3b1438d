"""Opening a file in one of Vowpal Wabbit's formats."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from regretless.core.errors import InputError, shown
from regretless.logs.formats import Opened, Wanted
from regretless.logs.vw.dsjson import read_dsjson
from regretless.logs.vw.events import Parsed
from regretless.logs.vw.part import EventsPart
from regretless.logs.vw.text import read_text
from regretless.tables.paths import local_path, read_lines

# Each format's reader, and the number that it gives to an event's first action.
_READERS: dict[str, tuple[Callable[[Iterable[str]], Iterator[Parsed]], int]] = {
    "vw": (read_text, 0),
    "dsjson": (read_dsjson, 1),
}


def open_events(format: str, source: object, wanted: Wanted) -> Opened:
    if not isinstance(source, str | os.PathLike) or "://" in os.fsdecode(source):
        raise InputError(f"--format {format} reads one local file, not {shown(source)}.")
    if wanted.action or wanted.reward or not wanted.needs_propensity:
        raise InputError(
            f"--format {format} records each action, reward and propensity itself. Leave out "
            "--action, --reward, --propensity, --randomized and --estimate-propensity."
        )
    if wanted.advice is not None:
        raise InputError(f"--format {format} has no columns, so none can hold a policy.")
    name, (read, first_position) = os.fsdecode(source), _READERS[format]
    part = EventsPart(name, first_position, wanted.context, wanted.unit)
    try:
        with closing(read_lines(local_path(name))) as lines:
            # Files joined with `cat` keep each one's byte-order mark.
            notes = part.fill(read(line.removeprefix("\ufeff") or "\n" for line in lines))
    except InputError as error:
        end = "" if str(error).endswith("?") else "."
        raise InputError(f"Cannot read {name}: {error}{end}") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error
    if part.left_out:
        counts = ", ".join(f"{count:,} {why}" for why, count in sorted(part.left_out.items()))
        total = part.events + part.left_out.total()
        notes.insert(0, f"Left out of {total:,} events: {counts}.")
    if not part.events:
        raise InputError(" ".join([f"Cannot read {name}: it has no event to use.", *notes]))
    return Opened([part], own_contexts=True, notes=tuple(notes))
