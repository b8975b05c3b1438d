"""Fitting a reward model to a sample of the log, which is all of it unless it is large."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from regretless.analysis.emphasis import Emphasis, TimeWindow, emphasis_for
from regretless.analysis.request import AnalysisRequest
from regretless.core.errors import InputError, shown
from regretless.evaluation.estimator import Estimator
from regretless.evaluation.predicted import Predictor
from regretless.features.column_bins import Codes, binned, choose_bins
from regretless.features.covariates import Covariates
from regretless.logs.overlap import luck, sketched_columns
from regretless.logs.rows import Rows

MOST_TRAINING_ROWS = 600_000
_MOST_TRAINING_CELLS = 10_000_000  # rows × (columns or actions)
_EXAMPLES = 50_000
_FEWEST_ROWS = 16


class Training(NamedTuple):
    estimator: Estimator
    rows: Rows  # that the model was fitted to, with only the covariates of their contexts
    codes: Codes
    examples: Rows  # some of them, from which the bins came
    held_out_from: float  # 0, unless rows were held out for a proof
    luck: np.ndarray  # see `logs/overlap.py`
    emphasis: Emphasis | None


def train(request: AnalysisRequest, window: TimeWindow | None = None) -> Training:
    """With a `window`, only its rows count."""
    log = request.log
    width = max(len(log.context or ()), len(log.actions))
    most = min(MOST_TRAINING_ROWS, _MOST_TRAINING_CELLS / width)
    holds_out = request.guaranteed and bool(log.context)
    rows = log.sample(min(most, len(log) / 2) if holds_out else most, context=bool(log.context))
    start = float(np.nextafter(rows.draws.max(), 1)) if holds_out else 0.0
    independent = len(rows) if rows.units is None else len(np.unique(rows.units))
    if log.context and (independent < _FEWEST_ROWS or (holds_out and len(rows) == len(log))):
        units = f", or too few values of {shown(log.unit)}," if log.unit else ""
        raise InputError(
            f"The log has too few rows{units} to learn on some and test on others. Leave out "
            "--context to compare the actions alone."
        )
    adaptive = log.recorded_propensities and not request.guaranteed and log.strata is None
    predictor = Predictor.of(log)
    emphasis = emphasis_for(rows) if adaptive and not predictor.emphasis else None
    counted = emphasis or predictor.emphasis
    predictor = replace(predictor, emphasis=replace(window, within=counted) if window else counted)

    examples = (
        rows.where(rows.draws * 2**20 % 1 < _EXAMPLES / len(rows))
        if rows.units is None
        else rows.take(slice(0, None, len(rows) // _EXAMPLES + 1))
    )
    bins = choose_bins(examples.contexts) if log.context else []
    bins = [each for each in bins if each.column.name not in request.times]
    covariates = Covariates.of(bins, examples.contexts, examples.rewards).columns
    columns, coded, numbers, lucks = sketched_columns(log.context), [], [], []
    for at in range(0, len(rows), _EXAMPLES):  # contexts take eight times the memory of their codes
        part = rows.take(slice(at, at + _EXAMPLES))
        coded.append(binned(bins, part.contexts))
        numbers.append(part.contexts.columns(covariates))
        lucks.append(luck(columns, part))
    names = [column.name for column in covariates]
    table = pl.DataFrame(np.vstack(numbers), names, orient="row") if names else None
    codes, rows = np.vstack(coded), replace(rows, table=table, records=None, flattened=None)
    if bins:
        predictor = predictor.with_model(bins, codes, rows)
    held = predictor(rows, codes) if len(rows) == len(log) else None
    estimator = Estimator(log, predictor, request.guaranteed, held=held)
    return Training(estimator, rows, codes, examples, start, np.sum(lucks, axis=0), emphasis)
