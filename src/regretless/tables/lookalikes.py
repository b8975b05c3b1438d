"""Actions in a file that are probably one action, typed in two ways."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

_UNSEEN = re.compile(r"[\s\x00-\x1f\u200b-\u200d\ufeff]+")
_SHOWN = 3


def lookalike_notes(actions: Iterable[str]) -> list[str]:
    """Ids are opaque, and `a` and `A` may be meant, so they are pointed out and never merged."""
    groups = defaultdict(list)
    for action in actions:
        plain = unicodedata.normalize("NFKC", action).casefold()
        groups[_UNSEEN.sub("", plain).rstrip(".")].append(action)
    alike = [" and ".join(map(repr, group[:_SHOWN])) for group in groups.values() if group[1:]]
    if not alike:
        return []
    return [
        f"These look alike, but count as different actions: {'; '.join(alike[:_SHOWN])}"
        f"{'; …' * (len(alike) > _SHOWN)}. If they are one, spell it one way in the file."
    ]
