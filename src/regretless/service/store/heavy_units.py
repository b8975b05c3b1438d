"""Telling when the holdout would mislead the learner.

A unit is always or never held out. So a heavy one lends its own level of reward to the actions of
its side alone, and the learner would take that for their effect. Within the learner's side, actions
are drawn for each decision, so that side is fair by itself.
"""

import sqlalchemy as sa

from regretless.service.store.schema import WAITING, decisions

_LATEST, _HEAVY = 2_000, 20  # decisions, and one unit's draws among them

_OWN = decisions.c
_RECENT = (
    sa.select(_OWN.unit, _OWN.repeats, _OWN.active)
    .where(_OWN.bandit == sa.bindparam("of"))
    .where(_OWN.batch > WAITING, _OWN.batch <= sa.bindparam("through"))
    .order_by(_OWN.batch.desc(), _OWN.due.desc())
    .limit(_LATEST)
    .subquery()
)
_HEAVY_UNIT = (
    sa.select(_RECENT.c.unit)
    .where(_RECENT.c.unit.is_not(None), _RECENT.c.repeats.is_(None), _RECENT.c.active)
    .group_by(_RECENT.c.unit)
    .having(sa.func.count() >= _HEAVY)
    .limit(1)
)

# The batch of a decision that was held out for its unit's sake, and else null. In epoch 0 the
# baseline served every unit alike.
HELD_OUT_IN = sa.case((_OWN.held_out & _OWN.unit.is_not(None) & (_OWN.epoch != 0), _OWN.batch))


def has_heavy_unit(connection: sa.Connection, bandit: int, batch: int) -> bool:
    """As of a closed batch, so that a replay finds the same."""
    return connection.scalar(_HEAVY_UNIT, {"of": bandit, "through": batch}) is not None
