"""Who is held out, what they get, and which actions are capped. It is saved with a policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from xxhash import xxh3_64_intdigest

from regretless.core.actions import Action
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import token
from regretless.core.errors import InputError, shown
from regretless.core.learner import Learner
from regretless.core.model_file import State
from regretless.core.options import number
from regretless.core.policy import Policy
from regretless.core.sampling import settle_seed
from regretless.core.usage import CAP, Limit
from regretless.loading import load
from regretless.logs.rows import draws_for
from regretless.policies import Always

BASELINE_HOLDOUT, RANDOM_HOLDOUT = 0.10, 0.05
MAX_CAPPED = 20


@dataclass(frozen=True)
class Experiment:
    salt: int = field(default_factory=lambda: settle_seed(None))  # fixes which units are held out
    control: Policy | None = None  # what the holdout follows; with none, it plays at random
    holdout: float | None = None  # its share, if the user chose one
    caps: Mapping[str, float] = field(default_factory=dict)  # an action's largest share
    salts_text: bool = False  # the salt goes into the hash of a unit's id, and not after it

    def __post_init__(self) -> None:
        caps = {a: number(f"The cap of {shown(a)}", cap, 0, 1) for a, cap in self.caps.items()}
        vars(self)["caps"] = {action: cap for action, cap in caps.items() if cap < 1}
        if len(self.caps) > MAX_CAPPED:
            raise InputError(f"At most {MAX_CAPPED} actions can have a cap.")

    @property
    def baseline(self) -> Action | None:
        """The control's action, if it has only one."""
        return self.control.action if isinstance(self.control, Always) else None

    def share(self, policy: Policy) -> float:
        """That which is held out from `policy`."""
        if self.holdout is not None:
            return self.holdout
        return BASELINE_HOLDOUT if self.control else RANDOM_HOLDOUT * isinstance(policy, Learner)

    def limits(self, policy: Policy) -> tuple[Limit, ...]:
        """Those to keep as it decides. A fixed policy was made to keep its objective's."""
        caps = (Limit(CAP, action, cap) for action, cap in self.caps.items())
        return (*(policy.objective.limits if policy.weighs_costs else ()), *caps)

    def unit_draws(self, units: Sequence[str]) -> Floats:
        """A number in [0, 1) for each, which never changes. Those below the share are held out."""
        if not self.salts_text:
            return draws_for(unit_hashes(units), self.salt)
        hashes = (xxh3_64_intdigest(unit.encode(), self.salt) >> 11 for unit in units)
        return np.fromiter(hashes, np.float64, len(units)) / 2**53

    @staticmethod
    def of(policy: Policy) -> "Experiment | None":
        saved = policy.notes.experiment
        return None if saved is None else Experiment.from_state(saved)

    def save_in(self, policy: Policy) -> None:
        policy.notes.experiment = self.state()

    def state(self) -> State:
        control = self.control and np.frombuffer(self.control.to_bytes(), np.uint8)
        units = {"salt": self.salt, "salts_text": self.salts_text}
        return units | {"control": control, "holdout": self.holdout, "caps": dict(self.caps)}

    @staticmethod
    def from_state(state: State) -> "Experiment":
        control = None if state["control"] is None else load(state["control"].tobytes())
        return Experiment(
            state["salt"], control, state["holdout"], state["caps"], state["salts_text"]
        )


def unit_hashes(units: Sequence[str]) -> Ints:
    return np.fromiter(map(token, units), np.float64, len(units)).astype(np.int64)
