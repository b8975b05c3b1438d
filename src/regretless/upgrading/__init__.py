"""Model files of earlier formats, brought up to date as they open.

No other code knows an old format. A state here is the whole of what `Policy.to_bytes` wrote: its
`kind`, `offer`, `options`, `notes` and the `state` that was learned.
"""

from regretless.core.model_file import Saved, State
from regretless.upgrading.format_1 import from_format_1
from regretless.upgrading.format_2 import from_format_2


def upgraded(saved: Saved) -> State:
    state = saved.state
    for upgrade in (from_format_1, from_format_2)[max(saved.version, 1) - 1 :]:
        state = upgrade(state)
    return state
