"""The steps in which a design is found. Each leaves alone what the options state."""

from regretless.core.errors import InputError
from regretless.logs.design import PERIOD, ROW, UNIT, Design
from regretless.logs.detection.assignment import with_assignment, with_placeholder, with_runs
from regretless.logs.detection.exposure import with_exposure
from regretless.logs.detection.mistakes import refuse_mistakes
from regretless.logs.detection.odds import with_changed_odds, with_offers
from regretless.logs.detection.survey import Survey, may_lack_offers
from regretless.logs.detection.timing import with_time
from regretless.logs.log import Log
from regretless.tables.names import loose


def find_design(log: Log) -> Design:
    options, design = log.options, log.design
    refuse_mistakes(log)  # first, since each would also mislead the search
    if len(log.summary.chosen) < 2:
        return design
    survey = Survey.of(log)
    design = _with_exposure(design, log) if survey is None else _surveyed(design, survey, log)
    is_open = design.assigned == ROW and options.unit is None and not options.trials
    return with_runs(design, log) if is_open else design


def _surveyed(design: Design, survey: Survey, log: Log) -> Design:
    options = log.options
    context = {name for name in log.spare if loose(name) in map(loose, log.context or ())}
    if survey.rows.times is not None:
        survey.times[str(design.time)] = survey.rows.times
    elif options.time is None:
        design = with_time(design, survey, context)
    if options.unit is None:
        # Where propensities are estimated, the context is expected to sway the action.
        excluded = {design.strata, *(context if log.observational else ())}
        design = with_assignment(design, survey, excluded)
    design = _with_exposure(with_placeholder(design, survey), log)
    if options.strata is None and not options.offered:
        if options.randomized and design.assigned != PERIOD:
            design = with_changed_odds(design, survey, len(log))
        elif may_lack_offers(log):
            design = with_offers(design, survey, str(options.propensity))
    return design


def _with_exposure(design: Design, log: Log) -> Design:
    options = log.options
    if options.per_unit and design.assigned == ROW:
        raise InputError("--per-unit needs --unit, which names the column of the customer.")
    weighted = options.weight or options.over or options.trials
    by_default = options.per_unit is None and design.assigned == UNIT and not weighted
    return with_exposure(design, log.read_by(design)) if options.per_unit or by_default else design
