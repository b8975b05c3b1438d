"""`backtest`: a few replays of a log, and their estimates.

Every row counts towards an estimate, and not only those that the learner was told of. Each is
weighted by the probabilities that the learner had before it saw that row.
"""

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from regretless.backtesting.replay import Replay
from regretless.backtesting.result import Backtest, Stretch, Versus
from regretless.core.arrays import Floats, Mask
from regretless.core.errors import InputError, listed, shown
from regretless.core.learner import Learner
from regretless.core.objective import Objective
from regretless.core.options import number
from regretless.evaluation.betting import Estimate
from regretless.evaluation.calibrated import Spread
from regretless.evaluation.comparison import Comparison, Side
from regretless.evaluation.evidence import Evidence
from regretless.evaluation.measurement import Measurement
from regretless.evaluation.remembered import with_saved_objective
from regretless.evaluation.reuse import fair_use
from regretless.evaluation.wording import Style
from regretless.learners.registry import learner_class
from regretless.logs.design import PERIOD
from regretless.logs.log import Log
from regretless.logs.rows import FOLDS, Rows
from regretless.policies import Thresholds
from regretless.simulation.specs import fresh
from regretless.tables.lookalikes import lookalike_notes

_RUNS = 4
_FEWEST_ROUNDS, _MOST_STRETCHES, _ROUNDS_IN_STRETCH = 100, 10, 350
_MOST_CELLS, _WIDEST = 20_000_000, 100  # rows × columns that are held; wider contexts are sparse
_MOST_UNTRIED = 0.01  # of the actions on offer
_FEW_ROWS = 20  # of an offer, whose own mean reward then says little


def backtest(
    log: Log,
    learner: Any = "bandit",
    *,
    versus: Iterable[str] | None = None,
    alpha: float = 0.05,
    progress: Callable[[int, int], None] | None = None,
) -> Backtest:
    """Estimate what a learner would have earned in the logger's place, while it learned.

    Args:
        log: From `read_log`. Its `seed` fixes every draw.
        learner: A name, a class, a learner (which is left as it is), or a function that makes one.
            That function may take the log's actions.
        versus: Another set of context columns, to compare with the log's own.
        alpha: The probability that an interval misses.
        progress: It is called with the replays done and their total.
    """
    alpha = number("alpha", alpha, 0, 1, strict=True)
    _refuse_design(log)
    logs = [log] if versus is None else [log, log.reopen(context=versus)]
    most_rows = _MOST_CELLS / (8 + min(sum(len(each.context or ()) for each in logs), _WIDEST))
    spec = _spec_of(learner, log)
    model = _made(spec, log, _FEWEST_ROUNDS, 0)
    fair_use(log, model, proven=False)
    log, notes = with_saved_objective(log, model)
    replays = [Replay.of(each, most_rows, model) for each in (log, *logs[1:])]
    replay, rows = replays[0], replays[0].rows
    _refuse_unsupported(replay)
    objective, about_limits = _objective_of(model, replay, len(log) <= most_rows)

    weights = np.empty((len(replays), _RUNS, len(rows)))
    for side, run in np.ndindex(weights.shape[:2]):
        seed = (log.options.seed * _RUNS + run) % 2**62
        player = _made(spec, logs[side], replay.rounds, seed)
        player.objective = objective
        weights[side, run] = replay.play(player, replays[side].rows.contexts, seed)
        if progress:
            progress(side * _RUNS + run + 1, len(replays) * _RUNS)
    learned = weights[0]
    _refuse_weights(replay, learned.mean(axis=0))

    def estimate(first: Floats, second: Floats | None = None, at: Any = slice(None)) -> Estimate:
        sides = [np.atleast_2d(each)[:, at] for each in (first, second) if each is not None]
        return _estimate(rows.take(at), sides, log.randomized, alpha).times(log.objective.sign)

    fixed, best = _best_fixed(replay, np.ones(len(rows), bool))
    # Hindsight flatters the best action, so the learner is shown to lose only to a fair pick.
    fair = sum(_best_fixed(replay, rows.folds != k)[0] * (rows.folds == k) for k in range(FOLDS))

    def over_best(at: Any = slice(None)) -> Estimate:
        value, low, high = estimate(learned, fixed, at)
        other = estimate(learned, np.asarray(fair), at)
        if log.objective.minimize:
            return Estimate(value, min(low, other.low), high)
        return Estimate(value, low, max(high, other.high))

    count = min(max(replay.rounds // _ROUNDS_IN_STRETCH, 1), _MOST_STRETCHES)
    ends = np.linspace(0, len(rows), count + 1).astype(int)
    curve = [
        Stretch(
            round(at.stop * replay.acceptance),
            estimate(learned, None, at).value,
            estimate(fixed, None, at).value,
            over_best(at),
        )
        for at in map(slice, ends[:-1].tolist(), ends[1:].tolist())
    ]
    value, lift = estimate(learned), estimate(learned, np.ones(len(rows)))
    rival = None
    if versus is not None:
        columns = list(logs[1].context or ())
        rival = Versus(columns, estimate(weights[1]), estimate(learned, weights[1]))
    return Backtest(
        *value,
        lift=lift,
        rounds=replay.rounds,
        rows=len(rows),
        learner=model.name,
        context=list(log.context or ()),
        best_action=best,
        best=estimate(fixed),
        over_best=over_best(),
        curve=curve,
        versus=rival,
        confidence=1 - alpha,
        minimize=log.objective.minimize,
        notes=[*log.notes, *notes, *about_limits, *_notes(replay, most_rows)],
        style=Style.of(log, value, lift),
    )


def _spec_of(learner: Any, log: Log) -> Any:
    """A class, or a learner to copy."""
    if isinstance(learner, str):
        learner = learner_class(learner)
    elif callable(learner) and not isinstance(learner, type):
        needs = [p for p in inspect.signature(learner).parameters.values() if p.default is p.empty]
        learner = learner(*[log.actions][: len(needs)])
    kind = learner if isinstance(learner, type) else type(learner)
    if not issubclass(kind, Learner):
        raise InputError(
            f"backtest takes a learner, its name or a function that makes one, not "
            f"{shown(learner)}. For a fixed policy, use evaluate."
        )
    if kind.full_information:
        raise InputError(f"{kind.__name__} needs every action's reward, unlike a log.")
    return learner


def _made(spec: Any, log: Log, rounds: int, seed: int) -> Learner:
    def policies() -> Thresholds:
        return Thresholds(log.actions, log.sample(10_000).contexts)

    return fresh(spec, [*log.actions], policies, rounds, seed)  # type: ignore[return-value]


def _objective_of(learner: Learner, replay: Replay, is_whole: bool) -> tuple[Objective, list[str]]:
    """With the limits that the logger kept, unless the learner has its own. Returns notes too."""
    objective, kept = replay.log.objective_for(learner), replay.log.source.recorded
    if replay.own_costs and objective.limits:
        raise _unsupported("a limit needs every action's cost, and each row has only its own")
    if replay.own_costs:
        objective = Objective()
    if objective.limits or not kept.limits:
        return objective, []
    limits = listed([f"{limit.key} {limit.most:g}" for limit in kept.limits])
    is_known = is_whole or not any(limit.seconds for limit in kept.limits)
    if replay.own_costs or not (learner.weighs_costs and is_known):
        return objective, [f"The logger kept to {limits}. This replay cannot, so has an advantage."]
    limited = replace(objective, budget=kept.budget, guardrails=kept.guardrails)
    return limited, [f"The learner kept to the logger's limits: {limits}."]


def _refuse_design(log: Log) -> None:
    if not isinstance(log, Log):
        raise InputError(f"backtest takes what read_log returned, not {shown(log)}.")
    causes = {
        "its propensities are estimates, and a learner would take their errors for gains": (
            log.observational
        ),
        "it holds rankings, which a learner would hardly ever match": log.ranked,
        "it is a switchback, so it never shows two actions at one time": (
            log.design.assigned == PERIOD
        ),
        "a learner maximizes a mean, not a ratio. Leave out --over": bool(log.options.over),
        "it has only one action": len(log.actions) < 2,
    }
    for cause in filter(causes.get, causes):
        raise _unsupported(cause)


def _refuse_unsupported(replay: Replay) -> None:
    if len(replay.recorded) and (untried := np.mean(replay.recorded == 0)) > _MOST_UNTRIED:
        raise _unsupported(f"its logger gave {untried:.0%} of the actions on offer no chance")
    sizes = np.array([len(offer) for offer in replay.offers])[replay.offer_of]
    _refuse_weights(replay, (replay.logged >= 0) / sizes / replay.rows.probabilities)
    if replay.rounds < _FEWEST_ROUNDS:
        raise _unsupported(
            f"its {len(replay.rows):,} rows stand for under {_FEWEST_ROUNDS} live visitors, since "
            f"an action had a probability as low as {replay.acceptance:.2g}. That takes at least "
            f"{math.ceil(_FEWEST_ROUNDS / replay.acceptance):,} rows, or a logger with more even "
            "odds, such as an A/B test"
        )


def _refuse_weights(replay: Replay, weights: Floats) -> None:
    measured = _measured(replay.rows, [weights], fixed_odds=False)
    measured.refuse_excess("a replay")
    if measured.falls_short(replay.acceptance):
        raise _unsupported(
            f"a replay's weights average {measured.mean_weight:.2g}, not 1. Either the logger "
            "could not take every action for every row, or rows were removed by action, or the "
            "propensities are too high. If each row had its own actions, name them with --offered",
            *lookalike_notes(replay.log.actions),
        )


def _unsupported(cause: str, *notes: str) -> InputError:
    return InputError(" ".join([f"This log cannot support a backtest: {cause}.", *notes]))


def _measured(rows: Rows, weights: list[Floats], fixed_odds: bool) -> Measurement:
    origin = float(rows.rewards.mean())
    rewards, (first, second, *_) = rows.rewards - origin, [*map(Side, weights), None]
    assert first
    evidence = Evidence.of_rows(Comparison(first, second, rewards, rows.units), rewards)
    return evidence.measurement(Spread.of(rewards), origin, fixed_odds)


def _estimate(rows: Rows, sides: list[Floats], fixed_odds: bool, alpha: float) -> Estimate:
    """From one or two sides' (runs, rows) weights. The interval allows for a learner's luck too."""
    measured = _measured(rows, [side.mean(axis=0) for side in sides], fixed_odds)
    value, low, high = measured.estimate(alpha)
    first, *second = (side @ rows.rewards / np.maximum(side.sum(axis=1), 1e-300) for side in sides)
    runs = first - sum(second)
    luck = -float(stdtrit(_RUNS - 1, alpha / 2)) * runs.std(ddof=min(len(runs) - 1, 1))
    low, high = value - math.hypot(value - low, luck), value + math.hypot(high - value, luck)
    if not second:
        low, high = Spread.of(rows.rewards).clipped(low, high)
    return Estimate(value, min(low, value), max(high, value))


def _best_fixed(replay: Replay, used: Mask) -> tuple[Floats, str]:
    """The weights of playing the action on offer that earned most in the `used` rows, and its name.

    An action's rewards are taken against its offer's, so that a good offer does not flatter it.
    """
    rows, offer_of, names = replay.rows, replay.offer_of, replay.rows.names
    gains = rows.rewards - rows.rewards.mean()
    gains -= (np.bincount(offer_of, gains) / (np.bincount(offer_of) + _FEW_ROWS))[offer_of]
    weights = (used & (replay.logged >= 0)) / rows.probabilities
    sums, totals = (np.bincount(rows.actions, w, len(names)) for w in (weights * gains, weights))
    means = np.divide(sums, totals, np.full(len(names), -np.inf), where=totals > 0)
    mean_of = dict(zip(names, means.tolist(), strict=True))
    picks = np.array([np.argmax([mean_of[a] for a in offer.ids]) for offer in replay.offers])
    return (replay.logged == picks[offer_of]) / rows.probabilities, names[means.argmax()]


def _notes(replay: Replay, most_rows: float) -> list[str]:
    log, rows = replay.log, replay.rows
    told = "at once"
    if replay.delay and replay.times is not None:
        told = f"after {replay.delay / 3_600:,.1f} hours, the median delay of the events"
    order = "a random order" if replay.times is None and not log.own_contexts else "time order"
    notes = {
        f"The rows were played in {order}, and outcomes were told {told}.": True,
        "The log has no context, so the learner can only find the best action. Name the columns "
        "with --context.": not log.context,
        f"The log is too large to hold, so a random {len(rows):,} of its {len(log):,} rows were "
        "played.": len(log) > most_rows,
        "A unit's rows shared their action, so each unit was played all at once.": (
            len(replay.breaks) <= len(rows)
        ),
        "Where the best fixed action was not on offer, the next best stands in for it.": (
            len(replay.offers) > 1
        ),
    }
    return list(filter(notes.get, notes))
