"""From a campaign's own settings, in model file 2, to the experiment that any model may have."""

import numpy as np

from regretless.core.model_file import State
from regretless.policies import Always


def with_experiment(notes: State, learns: bool) -> None:
    """Changes `notes` in place. The settings' margin and direction go to the objective first."""
    notes["experiment"], notes["profiles"], notes["offered"] = None, {}, None
    # Only a campaign gave a learner its columns, and at first campaigns held nothing out.
    if not notes["campaign"] and not (learns and notes["columns"] is not None):
        return
    unmeasured = {"measured": False, "salt": 0, "max_share": {}}
    unmeasured |= dict.fromkeys(["holdout", "baseline", "unit"])
    campaign = notes["campaign"] or {"settings": unmeasured, "learned": {}}
    settings = campaign["settings"]
    holdout, baseline = settings["holdout"], settings["baseline"]
    if holdout is None and not (baseline or settings["measured"]):
        holdout = 0.0
    notes["campaign"] = {"unit": settings["unit"], "learned": campaign["learned"], "sent": []}
    notes["experiment"] = {
        "salt": settings["salt"],
        "salts_text": False,
        "control": np.frombuffer(Always(baseline).to_bytes(), np.uint8) if baseline else None,
        "holdout": holdout,
        "caps": settings["max_share"],
    }
