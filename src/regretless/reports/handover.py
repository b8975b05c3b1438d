"""The model files that an analysis hands to campaigns and to the service."""

from copy import deepcopy
from pathlib import Path

from regretless.analysis.result import Analysis
from regretless.core.errors import InputError
from regretless.core.policy import Policy
from regretless.evaluation.remembered import remember_columns
from regretless.evaluation.shift import SAMPLED_ROWS
from regretless.policies import Always

# The learners are imported where they are needed, since they take longer than a plain analysis.


def with_caps(policy: Policy, analysis: Analysis) -> Policy:
    """So that `decide` and the service keep them among customers unlike the log's."""
    if not analysis.max_share:
        return policy
    from regretless.experiment.design import MAX_CAPPED, Experiment

    if len(analysis.max_share) <= MAX_CAPPED:
        # A fixed policy's file is never written again, so its salt is the one that all such have.
        Experiment(salt=0, caps=analysis.max_share).save_in(policy := deepcopy(policy))
    return policy


def learner_for(analysis: Analysis) -> Policy:
    """It has learned each outcome of the log, and has the analysis's limits, control and caps."""
    from regretless.experiment.design import Experiment
    from regretless.learners.bandit import Bandit

    log, control = analysis.log, analysis.control
    learner = Bandit(list(analysis.singles))
    learner.objective = analysis.policy.objective
    learner.learn_log(log if log.context is not None else log.reopen(context=()))
    if log.context and not log.own_contexts:
        remember_columns(learner, log.sample(SAMPLED_ROWS).table)  # type: ignore[arg-type]
    learner.notes.offered = log.options.offered
    baseline = None if control is None else Always(control)
    Experiment(control=baseline, caps=analysis.max_share).save_in(learner)
    return learner


def refuse_replacing_a_campaign(path: Path) -> None:
    """`decide` and `learn` write to a learner's own file."""
    from regretless.loading import load

    if path.is_file() and ((notes := load(path).notes).campaign or notes.learned[1:]):
        raise InputError(
            f"{path} has been used in a campaign since it was written, and a new one would forget "
            "that. Move it, or give another --out."
        )
