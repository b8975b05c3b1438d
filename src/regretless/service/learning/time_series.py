"""Traffic, reward and shares of actions over time, in a fixed amount of space."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field

BUCKETS = 60
_NAMED_ACTIONS = 24  # in a bucket; the rest are counted only in `decisions`
_SKEW_SECONDS = 3600


class Bucket(Struct, array_like=True):
    decisions: int = 0
    finished: int = 0
    reward: float = 0.0
    actions: dict[str, int] = field(default_factory=dict)

    def absorb(self, other: "Bucket") -> None:
        self.decisions += other.decisions
        self.finished += other.finished
        self.reward += other.reward
        counts = Counter(self.actions) + Counter(other.actions)
        self.actions = dict(counts.most_common(_NAMED_ACTIONS))


class TimeSeries(Struct):
    """Buckets of `width` seconds. When there are too many they merge in pairs, until they are
    `widest` seconds wide; from then on the oldest are dropped."""

    width: int = 2
    widest: int = 2**40
    buckets: dict[int, Bucket] = field(default_factory=dict)  # by time // width

    def add(self, entries: Iterable[tuple[float, Bucket]], now: float) -> None:
        """What a fast clock put in the future counts as now, or it would push all else out."""
        ahead = [index for index in self.buckets if index * self.width > now + _SKEW_SECONDS]
        for time, bucket in (*entries, *((now, self.buckets.pop(index)) for index in ahead)):
            self.buckets.setdefault(int(time // self.width), Bucket()).absorb(bucket)
        while self.buckets and max(self.buckets) - min(self.buckets) >= BUCKETS:
            if self.width >= self.widest:
                del self.buckets[min(self.buckets)]
                continue
            narrow, self.buckets, self.width = self.buckets, {}, 2 * self.width
            for index, bucket in narrow.items():
                self.buckets.setdefault(index // 2, Bucket()).absorb(bucket)
