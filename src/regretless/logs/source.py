"""What a format's reader makes of a source."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from regretless.core.objective import Objective
from regretless.logs.options import ReadOptions
from regretless.logs.rows import Part


class LogSource(NamedTuple):
    again: Any  # what to open, to read the same rows with other options
    label: str
    options: ReadOptions  # with those that the format implies
    parts: Sequence[Part]
    objective: Objective  # what the options state, over what the format records
    own_contexts: bool  # it recorded each context when it decided, so none came after the action
    notes: tuple[str, ...] = ()
    spare: tuple[str, ...] = ()  # columns that have no role
    bandit: str | None = None  # the id of the served bandit that made it
    joined: tuple[str, ...] = ()  # the columns that are added to its own contexts
    recorded: Objective = Objective()  # that bandit's, with its limits
