"""Limits, and how much of each has been used. It is all sums, so replicas add theirs together."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Mask
from regretless.core.model_file import State

BUDGET, GUARDRAIL, CAP = "budget", "guardrail", "cap"
PERIODS = {"per_decision": 0, "per_hour": 3_600, "per_day": 86_400}  # of a budget, in seconds

# An account is these sums, and then a period's count of decisions in each of its slots of time.
_DECISIONS, _CHARGED, _AWAITED, _RIPENED, _SUMS = range(5)
_SLOTS = 96
_PERIODS_KEPT = 8
_REMEMBERED = 2**21  # decisions, past which a mean's account is halved
# A debt is repaid, or savings spent, over a share of the decisions so far and a number more. Any
# sooner, and the luck of rare outcomes would shake the prices.
_REPAID_OVER, _SOONEST = 0.2, 100
_THRIFT, _LEEWAY = 0.5, 0.3  # the most by which that may lower a limit, and raise it, as shares
_BUSIER = (0.2, 5.0)  # than earlier periods


class Limit(NamedTuple):
    kind: str
    name: str  # a budget's period, a guardrail's outcome or a cap's action
    most: float

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def seconds(self) -> int:
        """Those of its period, or 0 for a limit on a mean."""
        return PERIODS[self.name] if self.kind == BUDGET else 0

    def period_at(self, time: float) -> float:
        """What names its account. A mean runs on, and starts afresh only with another limit."""
        return time // self.seconds if self.seconds else self.most


class Usage:
    def __init__(self) -> None:
        self._accounts: dict[str, dict[float, Floats]] = {}  # by limit, and then by period
        self.prices: State = {}  # for each limit, its latest price and whether it can be met

    def charge(self, limit: Limit, uses: Floats, awaited: Floats, times: Floats) -> None:
        """Count decisions. Of what they use, the part that is `awaited` is only expected."""
        for period, rows in _by_period(limit, times):
            sums = _blank(limit)
            sums[:_RIPENED] = len(times[rows]), uses[rows].sum(), awaited[rows].sum()
            if limit.seconds:
                slots = times[rows] % limit.seconds * _SLOTS // limit.seconds
                sums[_SUMS:] = np.bincount(slots.astype(np.int64), minlength=_SLOTS)
            self._add(limit.key, period, sums)

    def settle(self, limit: Limit, used: Floats, ripened: Floats, times: Floats) -> None:
        """Put what outcomes `used` in place of what was awaited, for each `ripened` share.

        No more decisions count than are awaited, so a log's rows use nothing.
        """
        for period, rows in _by_period(limit, times):
            account, count = self._account(limit, period), ripened[rows].sum()
            if (unripe := account[_DECISIONS] - account[_RIPENED]) > 0:
                share = unripe / max(count, unripe)
                expected = account[_AWAITED] * share * count / unripe
                spent = share * used[rows].sum()
                account[_CHARGED:_SUMS] += spent - expected, -expected, share * count

    def add(self, other: "Usage") -> None:
        self.prices |= other.prices
        for key, accounts in other._accounts.items():
            for period, sums in accounts.items():
                self._add(key, period, sums)

    def decisions(self, limit: Limit, time: float) -> float:
        return float(self._account(limit, limit.period_at(time))[_DECISIONS])

    def used(self, limit: Limit, time: float) -> float:
        """In the period at that time. Outcomes that are still to come count as expected."""
        return float(self._account(limit, limit.period_at(time))[_CHARGED])

    def allowance(self, limit: Limit, time: float, rows: int, is_whole: bool = False) -> float:
        """What each of the next `rows` decisions may use, which may be a period's whole traffic."""
        used, account = self.used(limit, time), self._account(limit, limit.period_at(time))
        if limit.seconds:
            coming = rows if is_whole else max(rows, self._still_to_come(limit, time))
            return max(limit.most - used, 0) / coming
        horizon = max(_REPAID_OVER * account[_DECISIONS] + _SOONEST, rows)
        saved = (account[_DECISIONS] * limit.most - used) / horizon / (abs(limit.most) or 1)
        leeway = 0 if is_whole else _LEEWAY
        return float(limit.most + abs(limit.most) * np.clip(saved, -_THRIFT, leeway))

    def _still_to_come(self, limit: Limit, time: float) -> float:
        """The decisions expected in the rest of the period, by the cycle of those before it."""
        period, position = limit.period_at(time), time % limit.seconds * _SLOTS / limit.seconds
        slot, counts = math.floor(position), self._account(limit, period)[_SUMS:]
        accounts = sorted(self._accounts.get(limit.key, {}).items())
        earlier = np.array([account[_SUMS:] for at, account in accounts if at < period])
        if not earlier.any():
            elapsed = max(position - np.argmax(counts > 0), 1)
            return float(counts.sum() / elapsed * (_SLOTS - position))
        # The first period may have begun late, so its empty slots at the start tell nothing.
        periods = len(earlier) - (np.arange(_SLOTS) < np.argmax(earlier[0] > 0))
        usual, is_known = earlier.sum(axis=0) / np.maximum(periods, 1), periods > 0
        doubt = 0.05 * usual.sum()
        busier = (counts[:slot] @ is_known[:slot] + doubt) / (usual[:slot].sum() + doubt)
        expected = np.where(is_known, usual, usual[is_known].mean()) * np.clip(busier, *_BUSIER)
        return float(expected[slot + 1 :].sum() + max(expected[slot] - counts[slot], 0))

    def _account(self, limit: Limit, period: float) -> Floats:
        return self._accounts.get(limit.key, {}).get(period, _blank(limit))

    def _add(self, key: str, period: float, sums: Floats) -> None:
        accounts = self._accounts.setdefault(key, {})
        accounts[period] = total = accounts.get(period, 0) + sums
        if len(total) == _SUMS and total[_DECISIONS] > _REMEMBERED:
            total /= 2
        if len(accounts) > _PERIODS_KEPT:
            del accounts[next(iter(accounts))]

    def state(self) -> State:
        """JSON values."""
        accounts = {
            key: [[period, account.tolist()] for period, account in each.items()]
            for key, each in self._accounts.items()
        }
        return {"accounts": accounts, "prices": dict(self.prices)}

    @staticmethod
    def from_state(state: State) -> "Usage":
        usage = Usage()
        usage.prices = dict(state["prices"])
        for key, each in state["accounts"].items():
            usage._accounts[key] = {period: np.array(sums, np.float64) for period, sums in each}
        return usage

    def status(self, limit: Limit, time: float) -> "LimitStatus":
        decisions = 1 if limit.seconds else max(self.decisions(limit, time), 1)
        price, reachable = self.prices.get(limit.key, (0.0, True))
        return LimitStatus(*limit, self.used(limit, time) / decisions, price, reachable)


class LimitStatus(NamedTuple):
    kind: str
    name: str
    most: float
    used: float  # in this period, or else for each decision
    price: float  # what one more unit of the limit would add to the payoff
    reachable: bool  # if not, the policy is the one that comes nearest

    def __str__(self) -> str:
        names = {BUDGET: f"Budget {self.name.replace('_', ' ')}", CAP: f"Share of {self.name!r}"}
        name = names.get(self.kind, f"Mean of {self.name!r}")
        text = f"{name}: {self.used:,.{_digits(self.most)}f} of at most {self.most:,.12g}."
        if not self.reachable:
            return f"{text} No policy can meet that, so the nearest is used."
        more = f" Each 1 more would earn about {self.price:,.{_digits(self.price)}f}."
        return text + more * (self.price > 0)


def _digits(size: float) -> int:
    """Decimals for three significant figures."""
    return max(2 - math.floor(math.log10(abs(size) or 1)), 0)


def _blank(limit: Limit) -> Floats:
    return np.zeros(_SUMS + _SLOTS * bool(limit.seconds))


def _by_period(limit: Limit, times: Floats) -> Iterator[tuple[float, Mask | slice]]:
    if len(times) and (first := limit.period_at(times.min())) == limit.period_at(times.max()):
        yield float(first), slice(None)
    elif len(times):
        periods = times // limit.seconds
        yield from ((float(period), periods == period) for period in np.unique(periods))
