"""How the options of `decide` change the experiment that a model remembers."""

from dataclasses import replace
from typing import NamedTuple

from regretless.campaign.objectives import on_offer
from regretless.core.actions import Offer
from regretless.core.options import number
from regretless.experiment.design import Experiment
from regretless.policies import Always


class Requested(NamedTuple):
    """None leaves a setting as it was, and "" clears it."""

    holdout: float | None = None
    baseline: str | None = None
    unit: str | None = None
    max_share: dict[str, float] | None = None
    offered: str | None = None

    def applied_to(self, experiment: Experiment, offer: Offer) -> Experiment:
        control, holdout = experiment.control, experiment.holdout
        if self.baseline and control is None:
            holdout = holdout or None  # a first baseline is there to be compared with
        if self.baseline is not None:
            control = None
        if self.baseline:
            control = Always(on_offer(offer, self.baseline, "The baseline"))
        if self.holdout is not None:
            holdout = number("--holdout", self.holdout, 0, 1)
        caps = {
            on_offer(offer, a, "The capped action"): s for a, s in (self.max_share or {}).items()
        }
        return replace(
            experiment, control=control, holdout=holdout, caps={**experiment.caps, **caps}
        )
