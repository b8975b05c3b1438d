"""What a policy remembers of the tables that it was made with. It is saved with the policy."""

from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from regretless.core.model_file import State
from regretless.core.state import Stored, stored_as


class Fingerprint(TypedDict):
    """Hashes by which to know a log again. Model files hold these keys as they are."""

    rows: int
    content: int  # whatever the order of the rows
    order: int
    split: list[Any]  # the seed and the unit by which rows were held out
    held_out_from: NotRequired[float]  # rows whose draw is at least this played no part in a fit
    bag: NotRequired[int]  # of a campaign's batch, contexts included, in any order
    sequence: NotRequired[int]  # the same, in order
    has_ids: NotRequired[bool]  # so the campaign knows each of its decisions


class Sketch(TypedDict):
    """Sums by which to know some of a log's rows again: see `logs/overlap.py`."""

    columns: list[str]
    sums: Any


@dataclass
class Notes(Stored):
    columns: list[str] | None = None  # that it reads from a table, if that is known
    text: list[str] = field(default_factory=list)  # those to read as text, even if all digits
    offered: str | None = None  # the column that lists what each row may get
    mixed: list[str] = field(default_factory=list)  # those that held both text and numbers
    dated: dict[str, bool] = field(default_factory=dict)  # dates, or else numbers
    profiles: State = field(default_factory=dict)  # of those columns: see `evaluation/shift.py`
    fitted: Fingerprint | None = None  # the log that `analyze` found it in
    learned: list[Fingerprint] = field(default_factory=list)
    sketch: Sketch | None = None  # of the rows in those logs
    # By the id of a served bandit: the times of the first and the latest decision that it learned.
    served: dict[str, list[float]] = field(default_factory=dict)
    campaign: State | None = None  # what `decide` and `learn` remember
    experiment: State | None = None  # its control, holdout and caps

    _stored = stored_as(
        "columns", "text", "mixed", "dated", "fitted", "learned", "sketch", "served", "campaign"
    ) | stored_as("experiment", "profiles", "offered")
