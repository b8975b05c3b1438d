"""The actions on offer, as a request gives them, as they are stored, and as models read them."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import json

from regretless.core.actions import Offer, read_offer


class Menu:
    """Inside the service an id is text, as in a log, so 7 and "7" are one action."""

    def __init__(self, stored: str) -> None:
        self.stored, given = stored, json.decode(stored)
        self.ids: list[Any] = list(given)
        self.features = list(given.values()) if isinstance(given, dict) else None
        self.offer: Offer = read_offer(given if self.features else [str(a) for a in self.ids])


_recent: Callable[[str], Menu] = lru_cache(maxsize=512)(Menu)


def menu_from(stored: str) -> Menu:
    """Most requests repeat a short menu, and equal ones then share an object and a model call."""
    return _recent(stored) if len(stored) < 16_384 else Menu(stored)


def menu_of(actions: object) -> Menu:
    return menu_from(json.encode(actions).decode())
