"""Which keys are common enough for a feature of their own, and how each is standardised."""

import math
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.features.entries import FIELD, TOKEN, VALUE, Entries, are_words, is_word
from regretless.features.standard_scores import (
    CENTRE,
    KNEE,
    KNOT,
    KNOTS,
    SCALE,
    softened,
    standards_of,
)

MOST_NUMBERS = 2048

_FLAG_SIZE = 1.4  # puts two categories about as far apart as two standard scores
_FREQUENT = 0.01  # the share of the rows at which a word's prior variance is halved
_WORD_SIZE = 10.0  # a rare word is first guessed to say this much more than an id
_COVERED = 0.7  # the share of a field's entries that its common keys hold, to get columns
_OUTGROWN = 3.0
_USUAL_TOKENS = 16  # a row with more rare entries than this counts for no more
_VALUE, _PRESENCE, _BEND = 0, 1, 2


class Commonness(NamedTuple):
    """Which keys get a column."""

    share: float  # of the rows, at least
    words: bool  # whether words may
    terms: int  # the most linear terms in all, of which half may be flags


class Scales(NamedTuple):
    """A common key has a column for its value, one for its presence, or both."""

    places: Ints  # (keys, 3): those two columns and the first of its spline's, or -1
    standards: Floats  # a row for each column
    groups: Floats  # the columns of one group share a prior variance
    discounts: Floats  # on each key's value where it has no column: frequent words say little

    def encode(self, entries: Entries) -> Singles:
        encoded = np.empty((len(entries.starts) - 1, len(self.groups)), np.float32)
        encode(
            *entries,
            self.places,
            self.discounts,
            self.standards,
            encoded,
            np.empty(len(entries.keys)),
        )
        return encoded

    def extended(self, sample: Entries, rule: Commonness) -> "Scales":
        """With columns for the keys that are common in `sample`. Old columns keep their places.

        A number that has moved far from its old scale, as after a change of unit, gets a new one.
        """
        rows, items = len(sample.starts) - 1, sample.items
        size = max(len(self.places), sample.keys.max(initial=-1) + 1)
        places = np.pad(self.places, ((0, size - len(self.places)), (0, 0)), constant_values=-1)
        counts, fields, tokens = np.bincount(sample.keys, minlength=size), *np.zeros((2, size))
        fields[sample.keys], tokens[sample.keys] = items[:, FIELD], items[:, TOKEN]
        is_number = (tokens == 0) | (np.bincount(sample.keys, items[:, VALUE] != 1, size) > 0)
        common = np.argsort(-counts, kind="stable")
        common = common[counts[common] >= max(2, rule.share * rows)]
        words = are_words(fields)
        common = common[rule.words | ~words[common]]
        has = places >= 0

        numbers = common[is_number[common]]
        room = MOST_NUMBERS - np.count_nonzero(has[:, _VALUE])
        old, new = numbers[has[numbers, _VALUE]], numbers[~has[numbers, _VALUE]][:room]
        found = standards_of(
            sample, np.concatenate([old, new]), size, self.standards[places[old, _VALUE], KNEE]
        )
        standards = np.vstack([self.standards, found[len(old) :]])
        before, now = standards[places[old, _VALUE]], found[: len(old)]
        moved = np.abs(now[:, CENTRE] - before[:, CENTRE]) * before[:, SCALE] > _OUTGROWN
        moved |= np.minimum(now, before)[:, SCALE] * 8 < np.maximum(now, before)[:, SCALE]
        moved = moved & (now[:, SCALE] > 0) | (before[:, SCALE] == 0)
        standards[places[old[moved], _VALUE]] = now[moved]
        places[new, _VALUE] = len(self.groups) + np.arange(len(new))

        flags = common[~has[common, _PRESENCE] & (counts[common] < rows)]
        # A field of ids is better left whole, so that frequent ones teach the prior of the rest.
        which = np.unique(fields, return_inverse=True)[1]
        covered = np.bincount(which[common], counts[common], size) / np.maximum(
            np.bincount(which, counts, size), 1
        )
        flags = flags[(covered[which[flags]] >= _COVERED) | words[flags]]
        flags = flags[: max(rule.terms // 2 - np.count_nonzero(has[:, _PRESENCE]), 0)]
        places[flags, _PRESENCE] = len(standards) + np.arange(len(flags))
        # A number stands alone. The labels of a field belong together.
        own = np.where(is_number, (fields + tokens) % 2**53, fields)
        discounts = (1 + words * (counts > 1) * counts / (rows + 50) / _FREQUENT) ** -0.5
        if len(self.places):  # rounds that are already summed used the old ones
            discounts = np.pad(self.discounts, (0, size - len(self.discounts)), constant_values=1)
        used = np.flatnonzero((places >= 0).any(axis=1) | (discounts < 1)).max(initial=-1) + 1
        return Scales(
            places[:used],
            np.vstack([standards, np.tile([0, _FLAG_SIZE, 0, *[0] * KNOTS], (len(flags), 1))]),
            np.concatenate([self.groups, own[new], own[flags]]),
            discounts[:used],
        )

    def forget_constants(self) -> None:
        """The centre of a column that has had one value is that value, and no feature needs it."""
        self.standards[self.standards[:, SCALE] == 0, CENTRE] = 0

    @property
    def bent(self) -> Ints:
        """The keys that have a spline."""
        return np.flatnonzero(self.places[:, _BEND] >= 0)

    def with_splines(self, keys: Ints) -> "Scales":
        """With a column for each knot of these numbers, so that their effects may bend."""
        keys = keys[keys < len(self.places)]
        keys = keys[(self.places[keys, _VALUE] >= 0) & (self.places[keys, _BEND] < 0)]
        places, groups = self.places.copy(), self.groups[self.places[keys, _VALUE]] // 2
        places[keys, _BEND] = len(self.groups) + KNOTS * np.arange(len(keys))
        standards = np.pad(self.standards, ((0, KNOTS * len(keys)), (0, 0)))
        return Scales(
            places, standards, np.append(self.groups, groups.repeat(KNOTS)), self.discounts
        )

    @property
    def straight(self) -> tuple[Ints, Ints]:
        """The keys of the numbers that have no spline, and their columns."""
        keys = np.flatnonzero((self.places[:, _VALUE] >= 0) & (self.places[:, _BEND] < 0))
        return keys, self.places[keys, _VALUE]


NO_SCALES = Scales(
    np.empty((0, 3), np.int64), np.empty((0, KNOT + KNOTS)), np.empty(0), np.empty(0)
)


@kernel
def encode(
    starts: Ints, items: Floats, keys: Ints, places: Ints, discounts: Floats, standards: Floats,
    encoded: Singles, rare: Floats,
) -> int:  # fmt: skip
    """Fill the rows' columns, and the `rare` values of entries that have none; count those."""
    unread = 0
    for row in range(len(starts) - 1):
        count = 0
        for column in range(encoded.shape[1]):
            encoded[row, column] = 0
        for entry in range(starts[row], starts[row + 1]):
            key, value, column, flag = keys[entry], items[entry, VALUE], -1, -1
            size = 1.0
            if 0 <= key < len(places):
                column, flag, size = places[key, _VALUE], places[key, _PRESENCE], discounts[key]
            is_rare = column < 0 and flag < 0
            if is_rare and is_word(items[entry, FIELD]):
                size *= _WORD_SIZE
            rare[entry] = size * min(max(value, -1.0), 1.0) if is_rare else 0.0
            count += is_rare
            if flag >= 0:
                encoded[row, flag] = standards[flag, SCALE]
            if column >= 0:
                if standards[column, KNEE]:
                    value = math.asinh(min(max(value / standards[column, KNEE], -1e12), 1e12))
                score = softened((value - standards[column, CENTRE]) * standards[column, SCALE])
                encoded[row, column] = score
                if places[key, _BEND] >= 0:  # the two knots on either side share the row
                    high = 0
                    for knot in range(KNOTS):
                        high += standards[column, KNOT + knot] < score
                    low, high = max(high - 1, 0), min(high, KNOTS - 1)
                    below, above = standards[column, KNOT + low], standards[column, KNOT + high]
                    share = (score - below) / (above - below) if high > low else 0.0
                    encoded[row, places[key, _BEND] + low] += _FLAG_SIZE * (1 - share)
                    encoded[row, places[key, _BEND] + high] += _FLAG_SIZE * share
                unread += standards[column, SCALE] == 0 and value != standards[column, CENTRE]
        if count > _USUAL_TOKENS:
            for entry in range(starts[row], starts[row + 1]):
                rare[entry] *= math.sqrt(_USUAL_TOKENS / count)
        unread += min(count, _USUAL_TOKENS)
    return unread
