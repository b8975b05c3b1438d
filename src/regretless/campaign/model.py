"""The model file of a campaign, opened so that two runs cannot undo each other."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from regretless.campaign.decision_ids import batch_time
from regretless.campaign.ledger import Ledger
from regretless.core.errors import InputError
from regretless.core.files import PathLike, as_path, replacing, writable_path
from regretless.core.learner import Learner
from regretless.core.policy import Policy
from regretless.experiment.design import Experiment
from regretless.learners.bandit import Bandit
from regretless.loading import load
from regretless.logs.events import decided_at

Stamp = tuple[int, ...] | None  # differs once a file is written or replaced; None if there is none


@dataclass
class ModelFile:
    path: Path
    policy: Policy
    stamp: Stamp  # of the file as it was read
    experiment: Experiment = field(init=False)
    unit: str | None = field(init=False)  # the column
    ledger: Ledger = field(init=False)
    sent: list[str] = field(init=False)  # the batches that it decided for units

    def __post_init__(self) -> None:
        campaign = self.policy.notes.campaign or {"unit": None, "learned": {}, "sent": []}
        self.unit, self.ledger = campaign["unit"], Ledger(dict(campaign["learned"]))
        self.sent = list(campaign["sent"])
        # A fixed policy's file is never written, so it cannot remember a salt of its own.
        first = Experiment() if isinstance(self.policy, Learner) else Experiment(salt=0)
        self.experiment = Experiment.of(self.policy) or first

    @staticmethod
    def open(path: PathLike, actions: list[str] | None) -> "ModelFile":
        """With `actions`, a file that does not exist is a new default learner."""
        path = as_path(path)
        if (stamp := stamp_of(path)) is not None:
            return ModelFile(path, load(path), stamp)
        if actions is None:
            raise InputError(f"There is no model file {path}. To create one, pass --actions A,B,C.")
        return ModelFile(writable_path(path), Bandit(actions), None)

    def forget_all(self) -> None:
        """Drop what was learned, and keep the settings."""
        assert isinstance(self.policy, Learner)
        self.policy, self.ledger = self.policy.untrained(), Ledger({})

    def refuse_missing_batches(self, given: set[str], reach: float) -> None:
        """Without a unit's later decision, its events would count for the one before.

        `reach` is the longest time, in seconds, from a decision to an event that counts for it.
        """
        for batch in sorted({*self.sent} - given):
            gaps = decided_at(pl.Series([batch])) - decided_at(pl.Series(sorted(given)))
            if ((gaps > 0) & (gaps < reach)).any():
                raise InputError(
                    f"The model also decided a batch at {batch_time(batch)} UTC, and the events "
                    "that followed it would count for these earlier ones. Give its assignments "
                    "too, even if its wait is not over. If it was never sent, pass --partial."
                )

    def save(self) -> None:
        batches = {"learned": self.ledger.batches, "sent": self.sent}
        self.policy.notes.campaign = {"unit": self.unit, **batches}
        self.experiment.save_in(self.policy)
        with replacing(self.path) as file:
            file.write(self.policy.to_bytes())
            if stamp_of(self.path) != self.stamp:
                raise InputError(
                    f"{self.path} changed during this run, and was left so. Run again."
                )


def stamp_of(path: Path) -> Stamp:
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
