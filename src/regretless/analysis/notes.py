"""What a reader should know about how far an analysis can be trusted."""

import shlex
from typing import Any

import numpy as np

from regretless.analysis.actions import ActionValues
from regretless.analysis.request import AnalysisRequest
from regretless.analysis.training import Training
from regretless.core.errors import listed
from regretless.evaluation.measurement import PROVEN, Measurement
from regretless.evaluation.wording import interval_notes
from regretless.logs import usable


def notes_on(
    request: AnalysisRequest,
    training: Training,
    actions: ActionValues,
    measured: dict[Any, Measurement],
    columns: usable.SpareColumns,
) -> list[str]:
    estimator, values = training.estimator, actions.values.values()
    log, predictor, names = estimator.log, estimator.predictor, estimator.log.actions
    notes = [*log.notes, *_context_notes(columns)]
    if training.held_out_from:
        rows = len(training.rows)
        notes.append(
            f"Policies were chosen on {rows:,} rows and measured on {len(log) - rows:,} others."
        )
    elif predictor.model:
        notes.append(
            f"Policies were learned from {len(training.rows):,} rows. To measure them, each row "
            "was scored by a version learned without it. All figures are adjusted by the context."
        )
    if emphasis := training.emphasis:
        counts = (
            f"each counts for {emphasis.later:.2g} of those"
            if emphasis.later
            else "they are left out"
        )
        notes.append(
            f"{emphasis.in_test(training.rows).mean():.0%} of the rows were a test at fixed odds. "
            f"The others explored so little that {counts}."
        )
    effective, means = [v.first.effective_rows for v in values], [v.mean_weight for v in values]
    if not log.randomized:
        notes += [
            f"Effective sample size: each action's estimate rests on the equal of "
            f"{min(effective):,.0f} to {max(effective):,.0f} rows.",
            f"Weights: the largest is {max(v.cumulants.heaviest[0] for v in values):,.6g}. Each "
            f"action's mean weight should be near 1, and they run from "
            f"{min(means):.2f} to {max(means):.2f}.",
        ]
    events = actions.answers.rewards.mean * len(log)
    if log.is_rate and not log.objective.minimize and events < 100:
        notes.append(f"Only {events:,.0f} rows have a reward, which is very few.")
    times = request.times
    used = usable.owners([bins.column.name for bins in predictor.bins], log.context or ())
    lists: dict[str, Any] = {
        "The logger never tried {}.": [names[code] for code in np.flatnonzero(log.counts == 0)],
        "In some contexts the logger never tried {}, so this log cannot tell what always "
        "choosing it earns. Its mean is for the contexts where it was tried.": [
            names[code] for code in actions.partial
        ],
        "Too few rows to be called the best action: {}.": [
            names[code] for code in actions.values if code not in actions.known + actions.partial
        ],
        "Not used, being constant or an id: {}.": sorted({*(log.context or ())} - {*used, *times}),
        "No rule is made on {}, which tells the time.": sorted(times & {*(log.context or ())}),
    }
    notes += [text.format(listed(each)) for text, each in lists.items() if each]
    if any(value.cumulants.rows < len(log) for value in values) and log.summary.offered:
        notes.append(
            "Offers changed. Each action is judged on the rows that offered it, and a policy "
            "plays the best action on offer."
        )
    proven = [names[code] for code, value in actions.values.items() if value.method == PROVEN]
    compared = [*measured.values(), *actions.lifts.values()]
    others = any(isinstance(m, Measurement) and m.method == PROVEN for m in compared)
    which = [listed(proven)] if proven else ["some comparisons"] * others
    return notes + interval_notes(estimator, actions.answers, which)


def spare_columns(request: AnalysisRequest) -> usable.SpareColumns:
    """Those that could serve as context, and those that could not, if none was named."""
    both = usable.candidates(request.log) if request.log.context is None else ((), ())
    return usable.SpareColumns(*([n for n in each if n not in request.times] for each in both))


def _context_notes(columns: usable.SpareColumns) -> list[str]:
    notes = []
    if columns.usable:
        names = shlex.quote(",".join(f'"{n}"' if "," in n else n for n in columns.usable))
        notes.append(
            "To ask whether personalizing pays, name the columns that were known before the action "
            f"was chosen. These could serve; remove any that came later: --context {names}"
        )
    if columns.influenced:
        notes.append(
            f"No use as context, since the action predicts them: {listed(columns.influenced, 100)}."
        )
    return notes
