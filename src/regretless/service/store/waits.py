"""Growing the default wait, and the default lag of reports, to cover the delays that are seen."""

import math
from collections.abc import Sequence

from regretless.service.settings import LONGEST_WAIT
from regretless.service.store import bandits as store
from regretless.service.store.database import Database
from regretless.service.store.history import latest_rewards

_FEWEST, _MOST = 2_000, 50_000  # rewards to look at
_STRAYS = 0.005  # the share of them that may stay late
_SHORTEST_LAG, _LONGEST_LAG = 10.0, 4 * 86_400.0  # so that one backfill cannot stall the lift


def grow(database: Database, name: str, fresh: int) -> None:
    """Given how many rewards have come since the last call."""
    with store.reading(database, name) as (connection, row):
        settings = store.settings_of(row)
        if None not in (settings.reward_wait_seconds, settings.report_lag_seconds):
            return
        seen = latest_rewards(connection, row.key, min(max(fresh, _FEWEST), _MOST))
    wait, lag = row.wait, row.lag
    if settings.reward_wait_seconds is None:
        wait = _covering([each.delay for each in seen], wait, LONGEST_WAIT)
    if settings.report_lag_seconds is None:
        lags = [each.lag for each in seen if each.lag is not None and each.delay < wait]
        if (needed := _covering(lags, max(lag, _SHORTEST_LAG), _LONGEST_LAG)) > _SHORTEST_LAG:
            lag = needed
    if (wait, lag) == (row.wait, row.lag):
        return
    with store.locking(database, name) as (connection, current):
        if (current.key, current.revision) == (row.key, row.revision):
            store.update(connection, row, wait=wait, lag=lag, revision=row.revision + 1)
            grown = {"wait_seconds": [row.wait, wait], "report_lag_seconds": [row.lag, lag]}
            detail = {what: ends for what, ends in grown.items() if ends[0] != ends[1]}
            store.note_change(connection, row, "wait grew", **detail)


def _covering(delays: Sequence[float], present: float, most: float) -> float:
    """`present`, doubled until it covers all but a few with room to spare. One stray is not enough.
    No delay longer than the bandit's life has been seen, so it may have to grow again."""
    longest_first = sorted((delay for delay in delays if delay < most), reverse=True)
    strays = 1 + int(_STRAYS * len(longest_first))
    if len(longest_first) <= strays or longest_first[strays] < present:
        return present
    return min(present * 2.0 ** math.ceil(math.log2(1.25 * longest_first[strays] / present)), most)
