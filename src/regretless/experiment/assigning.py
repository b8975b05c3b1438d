"""Drawing actions for requests as they come.

Each request is either held out, and follows the control, or follows the policy. The logged
probability is that of the mixture of the two.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.core.actions import Offer
from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError, listed
from regretless.core.kernel import kernel
from regretless.core.objective import Costs
from regretless.core.outlook import Demand, Outlook
from regretless.core.pacing import Pacer
from regretless.core.policy import Policy
from regretless.core.ranking import Ranker
from regretless.core.sampling import pick, settle_seed, uniform
from regretless.experiment.asking import outlook_of, ranker_of
from regretless.experiment.design import Experiment


class Requests(NamedTuple):
    """Some rows with one offer. `units` and `baselines` have an entry for each row, or none."""

    contexts: Contexts
    offer: Offer
    positions: int = 1  # of each ranking
    units: Sequence[str | None] = ()
    baselines: Sequence[list[int] | None] = ()  # a row's own control, as indices in the offer
    costs: Costs | None = None
    time: float = 0.0  # in seconds since 1970


class Assigned(NamedTuple):
    chosen: Ints  # (rows, positions)
    probabilities: Floats  # (rows, positions, actions)
    held_out: Mask
    weights: Floats  # the control's probability over that logged; NaN where it was not on offer
    outlook: Outlook | None  # if anything is limited: by this to charge the actions that are served


def assign(
    experiment: Experiment,
    policy: Policy,
    requests: Requests,
    pacer: Pacer,
    fell_back: bool = False,
) -> Assigned:
    """With `fell_back`, the control decides wherever there is one."""
    contexts, offer, positions = requests[:3]
    rows, holdout = len(contexts), experiment.share(policy)
    control = _control(experiment, requests)
    usable = _can_fill(control, rows, positions) if experiment.control else np.ones(rows, bool)
    share = np.where(usable, holdout, 0.0)
    if fell_back or holdout == 1:
        named = [bool(order) for order in requests.baselines] or False
        has_control = usable & (bool(experiment.control) | np.array(named))
        if holdout == 1 and not has_control.all():
            raise InputError(_no_control(experiment, requests))
        share[has_control] = 1.0
    model, outlook = control, None
    pacer.follow(experiment.limits(policy))
    if pacer.limits:
        outlook, top = _observed(experiment, policy, requests, pacer, control, share)
        if (closed := pacer.closed(outlook)) is not None:  # they leave the control's offer too
            top[closed] = 0.0
            usable &= top.any(axis=1)
            share *= usable
            top /= np.maximum(top.sum(axis=1, keepdims=True), 1e-300)
        priced = outlook.at(pacer.prices, closed)
        control, model = (lambda _: top), (lambda _: priced)
    elif share.min() < 1:
        model = ranker_of(policy, contexts, offer, positions, requests.costs)

    # The seed comes from the operating system, never from a model that replicas share.
    seed, draws = settle_seed(None), np.full(rows, np.nan)
    if by_unit := {row: unit for row, unit in enumerate(requests.units) if unit is not None}:
        draws[list(by_unit)] = experiment.unit_draws(list(by_unit.values()))
    chosen, weights = np.empty((rows, positions), np.int64), np.ones(rows)
    probabilities = np.empty((rows, positions, len(offer)))
    for position in range(positions):
        placed = chosen[:, :position].copy()
        theirs, ours = np.ascontiguousarray(control(placed)), np.ascontiguousarray(model(placed))
        _mix(theirs, ours, share, draws, position, seed, probabilities, chosen, weights)
    held_out = draws < share
    if by_unit and 0 < holdout < 1:  # what a unit saw earlier counts, so the groups are compared
        weights[list(by_unit)] = held_out[list(by_unit)] / holdout
    weights[~usable] = np.nan
    return Assigned(chosen, probabilities, held_out, weights, outlook)


def _observed(
    experiment: Experiment, policy: Policy, requests: Requests, pacer: Pacer, control: Ranker,
    share: Floats,
) -> tuple[Outlook, Floats]:  # fmt: skip
    """Bring the prices up to date. Returns the policy's outlook and the control's probabilities."""
    contexts, offer, positions = requests[:3]
    if positions > 1:
        raise InputError("A budget, a guardrail or a cap holds single decisions, and not rankings.")
    top = control(np.empty((len(contexts), 0), np.int64))
    top[~top.any(axis=1)] = 1 / len(offer)
    outlook = outlook_of(policy, contexts, offer, experiment.caps, pacer.prices, requests.costs)
    pacer.observe(Demand.of(outlook, share[:, None] * top))
    pacer.reprice(requests.time, len(contexts))
    return outlook, top


@kernel
def _mix(
    theirs: Floats, ours: Floats, share: Floats, draws: Floats, position: int, seed: int,
    probabilities: Floats, chosen: Ints, weights: Floats,
) -> None:  # fmt: skip
    """Draw one position from the control's probabilities or the model's, and log their mixture.

    A row is held out if its draw is below its share. One that has no unit gets its draw here.
    """
    for row in range(len(chosen)):
        if np.isnan(draws[row]):
            draws[row] = uniform(seed, row)
        control, model, mixture = theirs[row], ours[row], probabilities[row, position]
        _or_uniform(control, chosen[row, :position])
        _or_uniform(model, chosen[row, :position])
        given_placed = min(share[row] * weights[row], 1.0)  # that it was held out
        for action in range(len(mixture)):
            mixture[action] = given_placed * control[action] + (1 - given_placed) * model[action]
        followed = control if draws[row] < share[row] else model
        drawn = chosen[row, position] = pick(followed, seed, (position + 1) * len(chosen) + row)
        weights[row] *= control[drawn] / mixture[drawn]


@kernel
def _or_uniform(probabilities: Floats, placed: Ints) -> None:
    for probability in probabilities:
        if probability:
            return
    for action in range(len(probabilities)):
        probabilities[action] = 1 / (len(probabilities) - len(placed))
    for action in placed:
        probabilities[action] = 0.0


def _control(experiment: Experiment, requests: Requests) -> Ranker:
    """A row's own baseline, or the experiment's control. With neither a row is all 0."""
    contexts, offer, positions = requests[:3]
    orders = {row: order for row, order in enumerate(requests.baselines) if order}
    default = experiment.control and ranker_of(experiment.control, contexts, offer, positions)

    def after(placed: Ints) -> Floats:
        odds = default(placed) if default else np.zeros((len(contexts), len(offer)))
        if rows := list(orders):
            odds[rows] = 0.0
            odds[rows, [order[placed.shape[1]] for order in orders.values()]] = 1.0
            np.put_along_axis(odds, placed, 0.0, axis=1)
        return odds

    return after


def _can_fill(control: Ranker, rows: int, positions: int) -> Mask:
    placed, able = np.empty((rows, 0), np.int64), np.ones(rows, bool)
    for _ in range(positions):
        odds = control(placed)
        able &= odds.any(axis=1)
        np.put_along_axis(odds, placed, -1.0, axis=1)  # a row of 0s must not take one again
        placed = np.column_stack([placed, odds.argmax(axis=1)])
    return able


def _no_control(experiment: Experiment, requests: Requests) -> str:
    cause = "there is none. Send `baseline`, or set one"
    if experiment.control:
        need = "its action" if requests.positions == 1 else f"{requests.positions} of its actions"
        cause = f"{listed(requests.offer.ids)} does not offer {need}. It has "
        cause += listed(experiment.control.actions)
    return f"With holdout 1 every decision is the baseline's, but {cause}."
