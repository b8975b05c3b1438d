"""Action ids are text in a log. These match them to ids of any type."""

import unicodedata
from collections.abc import Container, Iterable

import numpy as np

from regretless.core.actions import Action, read_action


def id_text(action: Action, among: Container[str] = ()) -> str:
    """How a log whose ids are `among` writes `action`. The number 1 is "1" or "1.0", never "01"."""
    if isinstance(action, str):
        return unicodedata.normalize("NFC", action.strip())
    action = read_action(action.item() if isinstance(action, np.generic) else action)
    if isinstance(action, bool):
        spellings = [str(action).lower(), str(action), str(action).upper()]
    else:
        plain = repr(action).removesuffix(".0")
        spellings = [plain, f"{plain}.0"]
    return next((text for text in spellings if text in among), spellings[0])


def own_ids(actions: Iterable[Action], among: Container[str]) -> dict[str, Action]:
    """From a log's text to a policy's own id."""
    return {id_text(action, among): action for action in actions}
