"""A world with finitely many contexts, and a mean reward for each action in each."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import polars as pl

from regretless.core.actions import Actions
from regretless.core.arrays import Floats
from regretless.core.errors import InputError, listed, shown
from regretless.core.frames import read_contexts
from regretless.features.identity import fingerprints
from regretless.policies import AllTables, PolicyClass
from regretless.simulation.population import Population
from regretless.simulation.world import Rounds, pieces
from regretless.tables import column_names, read_table

COLUMNS = ("context", "action", "mean")
_WEIGHTS = ("weight", "probability", "nu")


class FiniteWorld(Population):
    """Contexts are drawn independently from `nu`. Action x in context c then pays 1 with
    probability `means[c][x]`, and otherwise 0.

    `nu` is uniform by default, and may be any weights. Contexts are named "c0", "c1", … and
    actions 0, 1, … unless given; a context may be anything that `decide` takes.
    """

    def __init__(
        self, means: Any, nu: Any = None, *, contexts: Any = None, actions: Actions | None = None
    ) -> None:
        table = _numbers("means", means)
        if table.ndim != 2 or not table.size:
            raise InputError("means needs a row for each context and a column for each action.")
        if (outside := table[~((table >= 0) & (table <= 1))]).size:
            raise InputError(f"A mean must be from 0 to 1, not {outside[0]:g}.")
        count, width = table.shape
        weights = np.ones(count) if nu is None else _numbers("nu", nu)
        if weights.shape != (count,) or weights.min() < 0 or not 0 < weights.sum() < np.inf:
            raise InputError(f"nu needs {count:,} weights, none negative and not all zero.")
        batch = read_contexts([f"c{c}" for c in range(count)] if contexts is None else contexts)
        if len(batch) != count or len(np.unique(fingerprints(batch))) != count:
            raise InputError(f"means has {count:,} rows, so it needs as many distinct contexts.")
        super().__init__(
            range(width) if actions is None else actions, batch, weights / weights.sum(), table
        )
        if len(self.actions) != width:
            raise InputError(
                f"means has {width:,} columns, but there are {len(self.actions):,} actions."
            )

    @classmethod
    def read(cls, source: Any) -> Self:
        """From a table with a row for each pair: `context`, `action`, `mean`, and, if contexts
        are not equally likely, the context's `weight`."""
        names = [name.strip().lower() for name in column_names(source)]
        weight = [name for name in _WEIGHTS if name in names][:1]
        frame = read_table(source, text=COLUMNS[:2], numbers=["mean", *weight], columns=[])
        frame = frame.with_columns(pl.col(COLUMNS[:2]).str.normalize("NFC"))
        means: dict[tuple[str, str], float] = {}
        nu: dict[str, float] = {}
        for context, action, mean, *given in frame.select(*COLUMNS, *weight).iter_rows():
            pair = f"context {shown(context)} and action {shown(action)}"
            if None in (context, action, mean, *given):
                raise InputError(f"The row for {pair} has an empty cell.")
            if (context, action) in means:
                raise InputError(f"There are two rows for {pair}.")
            means[context, action] = mean
            share = given[0] if given else 1.0
            if nu.setdefault(context, share) != share:
                raise InputError(f"Context {shown(context)} has two different weights.")
        contexts, actions = sorted(nu), sorted({action for _, action in means})
        try:
            table = [[means[context, action] for action in actions] for context in contexts]
        except KeyError as error:
            context, action = map(shown, error.args[0])
            raise InputError(
                f"There is no mean for context {context} and action {action}. The contexts are "
                f"{listed(contexts)}, and the actions {listed(actions)}."
            ) from None
        return cls(table, [nu[context] for context in contexts], contexts=contexts, actions=actions)

    def stream(self, rounds: int, rng: np.random.Generator) -> Iterator[Rounds]:
        for piece in pieces(rounds, len(self.actions) + len(self.contexts.layout.columns)):
            rows = rng.choice(len(self.nu), piece.stop - piece.start, p=self.nu)
            means = self.means[rows]
            rewards = (rng.random(means.shape) < means).astype(np.float64)
            yield Rounds(self.contexts.take(rows), means, rewards, True, True)

    def default_policies(self) -> PolicyClass:
        return AllTables(self.actions, self.contexts)

    def __str__(self) -> str:
        return f"{len(self.nu):,} contexts, {super().__str__()}"


def _numbers(name: str, values: Any) -> Floats:
    try:
        return np.array(values, np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers, not {shown(values)}.") from None
