"""How well a context and an action agree, field by field.

A field is a text column, a list of tags or a vector. The agreement of two fields is whether
their texts are equal, how many tags they share, or their dot product.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.contexts import Column, Layout, token
from regretless.core.kernel import kernel
from regretless.core.model_file import State

MOST_MATCHES = 32
_MOST_TERMS = 2048
_LARGEST = 8.0

# A field's columns, by the token that each stands for. A text column's token is in its cell.
_Field = dict[float, Column]
_IN_CELL = -1.0


@dataclass(frozen=True)
class Matches:
    names: list[tuple[str, str]]  # the context's field and the action's, for each match
    columns: list[tuple[Column, Column]]  # the same for each term that adds to a match
    terms: Floats  # a row for each term: the two columns' tokens, and the match
    centres: Floats
    scales: Floats
    _places: dict[tuple[Layout, Layout], Ints] = field(default_factory=dict, init=False)

    def between(self, layouts: tuple[Layout, Layout], contexts: Floats, actions: Floats) -> Singles:
        """(actions, matches), for one context or for as many contexts as actions."""
        places = self._places.get(layouts)
        if places is None:
            if len(self._places) >= 64:
                self._places.clear()
            places = self._places[layouts] = np.stack(
                [layouts[side].locate([pair[side] for pair in self.columns]) for side in (0, 1)]
            )
        matches = np.zeros((len(actions), len(self.names)), np.float32)
        _agree(contexts, actions, places, self.terms, self.centres, self.scales, matches)
        return matches

    def state(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "_places"}

    @staticmethod
    def from_state(state: State) -> "Matches":
        columns = [(Column(*left), Column(*right)) for left, right in state["columns"]]
        return Matches(**{**state, "columns": columns})


def find_matches(layouts: tuple[Layout, Layout], contexts: Floats, actions: Floats) -> Matches:
    """The pairs of fields whose agreement varies over these rounds."""
    names: list[tuple[str, str]] = []
    columns: list[tuple[Column, Column]] = []
    terms: list[tuple[float, float, int]] = []
    centres, scales = [], []
    sides = _fields(layouts[0], contexts), _fields(layouts[1], actions)
    for (left_name, left, left_seen), (right_name, right, right_seen) in product(*sides):
        if len(names) == MOST_MATCHES or left_seen.isdisjoint(right_seen):
            continue
        if _IN_CELL in left or _IN_CELL in right:
            tokens = list(product(left, right))
        else:
            tokens = [(shared, shared) for shared in left if shared in right]
        if len(terms) + len(tokens) > _MOST_TERMS:
            continue
        pairs = [(left[ours], right[theirs]) for ours, theirs in tokens]
        values = _raw_agreement(pairs, tokens, layouts, contexts, actions)
        if np.ptp(values) > 0:
            terms += [(*both, len(names)) for both in tokens]
            names.append((left_name, right_name))
            columns += pairs
            centres.append(values.mean())
            # A yes or no keeps its size however rare; any other measure gets the same spread.
            size = np.abs(values).max()
            spread = 2 * size * (values / size).std()
            scales.append(1.0 if np.isin(values, (0, 1)).all() else 1 / max(spread, 1e-300))
    return Matches(
        names, columns, np.array(terms, float).reshape(-1, 3), np.array(centres), np.array(scales)
    )


def _fields(layout: Layout, cells: Floats) -> list[tuple[str, _Field, set[float]]]:
    """Each field's name, its columns and the tokens that it has held."""
    fields, lists = [], defaultdict[str, _Field](dict)
    for index, column in enumerate(layout.columns):
        name, _, entry = column.name.partition("[")
        if column.is_text:
            seen = cells[~np.isnan(cells[:, index]), index]
            fields.append((column.name, {_IN_CELL: column}, set(seen.tolist())))
        elif entry.endswith("]"):
            lists[name][token(entry[:-1])] = column
    return fields + [(name, entries, set(entries)) for name, entries in lists.items()]


def _raw_agreement(
    pairs: list[tuple[Column, Column]],
    tokens: list[tuple[float, float]],
    layouts: tuple[Layout, Layout],
    contexts: Floats,
    actions: Floats,
) -> Floats:
    total = np.zeros(len(contexts))
    for (left, right), (ours, theirs) in zip(pairs, tokens, strict=True):
        a, b = contexts[:, layouts[0].position[left]], actions[:, layouts[1].position[right]]
        same = (a if left.is_text else ours) == (b if right.is_text else theirs)
        total += np.nan_to_num(same * (1.0 if left.is_text else a) * (1.0 if right.is_text else b))
    return total


@kernel
def _agree(
    contexts: Floats, actions: Floats, places: Ints, terms: Floats, centres: Floats,
    scales: Floats, matches: Singles,
) -> None:  # fmt: skip
    totals = np.empty(len(centres))
    for row in range(len(actions)):
        context = contexts[row if len(contexts) > 1 else 0]
        totals[:] = 0.0
        for term in range(len(terms)):
            if places[0, term] < 0 or places[1, term] < 0:
                continue
            a, b = context[places[0, term]], actions[row, places[1, term]]
            ours, theirs = terms[term, 0], terms[term, 1]
            if ours == _IN_CELL:
                ours, a = a, 1.0
            if theirs == _IN_CELL:
                theirs, b = b, 1.0
            if ours == theirs and not math.isnan(a * b):
                totals[int(terms[term, 2])] += a * b
        for match in range(len(totals)):
            value = (totals[match] - centres[match]) * scales[match]
            matches[row, match] = min(max(value, -_LARGEST), _LARGEST)
