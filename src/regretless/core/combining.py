"""Actions that are made of parts."""

import math
from collections.abc import Iterable
from itertools import product
from typing import Any

from regretless.core.actions import Action, action_text, read_offer
from regretless.core.errors import InputError
from regretless.core.limits import MAX_ACTIONS


def combinations(**parts: Iterable[Action]) -> dict[Action, dict[str, Any]]:
    """An action for each way to take one value of every part, with those values as its features.

    With one part the ids are its values. With more they are the values joined, as in "short/12".
    """
    if not parts:
        raise InputError('Give the values of each part, as in combinations(subject=["a", "b"]).')
    values = []
    for name, given in parts.items():
        try:
            values.append(read_offer(given).ids)
        except InputError as error:
            raise InputError(f"In the part {name!r}: {error}") from None
    if (count := math.prod(map(len, values))) > MAX_ACTIONS:
        raise InputError(f"That makes {count:,} actions, and the limit is {MAX_ACTIONS:,}.")
    rows = list(product(*values))
    ids = ["/".join(map(action_text, row)) for row in rows] if len(parts) > 1 else values[0]
    features = (dict(zip(parts, row, strict=True)) for row in rows)
    return dict(zip(read_offer(ids).ids, features, strict=True))
