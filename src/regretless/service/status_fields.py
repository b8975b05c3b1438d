"""What the service says of a bandit: its status, alerts, versions and past changes."""

from typing import Any, Literal

from msgspec import Struct

from regretless.service.learning.monitor import Lift
from regretless.service.learning.progress import PresentRule
from regretless.service.settings import Settings
from regretless.service.store import bandits as store
from regretless.service.times import moment


class Alert(Struct):
    level: Literal["critical", "warning"]
    problem: str
    advice: str
    since: str | None = None

    def __str__(self) -> str:
        since = f" (since {moment(self.since)})" if self.since else ""
        return f"{self.problem}{since}. {self.advice}"


class Version(Struct):
    version: int
    created: str
    learned: int
    origin: str


class OutcomeMeans(Struct):
    """For each decision, since the lift last started afresh."""

    mean: float | None
    learner: float | None
    control: float | None


class LimitUse(Struct):
    """A `core.usage.LimitStatus`, and the same as a sentence."""

    kind: str
    name: str
    most: float
    used: float
    price: float
    reachable: bool
    words: str


class Status(Struct):
    name: str
    state: Literal["warming up", "live", "shadow", "fallen back"]
    decisions: int
    rewards: int
    late_rewards: int
    unmatched_rewards: int  # sent by unit, and of no decision
    wait_seconds: float
    report_lag_seconds: float
    waiting: int
    unanswered: int
    never_activated: int
    repeats: int
    left_out: int  # held out while some unit was heavy, and so not learned from
    learned: int
    refused: int
    model_version: int
    latest_version: int
    pinned: bool
    holdout: float
    fell_back: str | None  # when
    lift: Lift | None
    recent_lift: Lift | None
    gained: Lift | None  # in all, over the decisions that were not held out
    lift_against: Literal["baseline", "uniform play"]
    reward_range: tuple[float, float] | None
    harm: Lift | None
    outcomes: dict[str, OutcomeMeans]  # those that have names
    limits: list[LimitUse]
    alerts: list[Alert]  # the worst first
    warnings: list[str]  # the same, each as one text
    rule: PresentRule | None
    findings: dict[str, Any] | None  # what `Bandit.explain` says of the version served
    seconds_behind: float
    settings: Settings


class PastChange(Struct):
    time: str
    kind: store.ChangeKind
    detail: dict[str, Any]
