"""What an object keeps in a model file, declared once for both saving and loading.

    class Ridge(Stored):
        _stored = stored_as("weights", "window", known="_action_index")

A key in the file stays when its attribute is renamed, and a test holds the keys to those of the
frozen files. A subclass adds to what its bases declare.
"""

from operator import attrgetter
from typing import Any, ClassVar

from regretless.core.model_file import State


def stored_as(*alike: str, **attributes: str) -> dict[str, str]:
    """From each key in the file to its attribute. Those in `alike` have one name in both."""
    return {name: name for name in alike} | attributes


def state_of(holder: object, declaration: str = "_stored") -> State:
    """A value that has a `state` method is stored as what that gives."""
    values = {key: attrgetter(name)(holder) for key, name in _declared(holder, declaration).items()}
    return {key: v.state() if hasattr(v, "state") else v for key, v in values.items()}


def restore_into(holder: object, state: State) -> None:
    """A value that the holder was made with reads its own state, if it has a way to."""
    for key, name in _declared(holder, "_stored").items():
        blank: Any = getattr(holder, name, None)
        if hasattr(blank, "restore"):
            blank.restore(state[key])
        else:
            read = getattr(blank, "from_state", None)
            setattr(holder, name, read(state[key]) if read else state[key])


def _declared(holder: object, declaration: str) -> dict[str, str]:
    bases = reversed(type(holder).__mro__)
    return {key: name for base in bases for key, name in vars(base).get(declaration, {}).items()}


class Stored:
    """Extend `restore` to work out again whatever is derived from what is stored."""

    _stored: ClassVar[dict[str, str]] = {}

    def state(self) -> State:
        return state_of(self)

    def restore(self, state: State) -> None:
        restore_into(self, state)
