"""One UCB bandit (Auer, Cesa-Bianchi and Fischer, 2002) for each distinct context."""

from regretless import theory
from regretless.core.contexts import Contexts
from regretless.core.options import whole_number
from regretless.features.identity import fingerprints
from regretless.learners.tabular import TabularLearner
from regretless.theory import Against, Bound


class PerContext(TabularLearner):
    """Runs UCB apart in each context. It suits a few contexts that each come often."""

    name = "per-context"
    against = Against.PER_CONTEXT
    needs_iid_contexts = False
    _share_of_delta = 1.0

    def regret_bound(self, rounds: int, contexts: int | None = None) -> Bound | None:
        """The bound if `contexts` distinct ones come in all: by default, those seen so far."""
        rounds = whole_number("rounds", rounds)
        count = None if contexts is None else whole_number("contexts", contexts)
        assumes = f"any sequence of at most {count or self._seen:,} distinct contexts"
        return self._as_bound(self._bound(rounds, count), assumes)

    @property
    def _seen(self) -> int:
        return max(len(self._group), 1)

    def _bound(self, rounds: int, contexts: int | None = None) -> float:
        cells = min(contexts or self._seen, rounds) * len(self._first_offer)
        return theory.ucb_bound(rounds, cells, self.delta)

    def _keys(self, contexts: Contexts) -> list[int]:
        keys: list[int] = fingerprints(contexts).tolist()
        return keys
