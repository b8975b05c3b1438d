"""From model file 2, in which the objective was not one record."""

from regretless.core.model_file import State
from regretless.core.objective import Objective
from regretless.core.rewards import PLAIN


def from_format_2(saved: State) -> State:
    campaign = saved["notes"]["campaign"]
    settings: State = campaign["settings"] if campaign else {"margin": 1.0, "minimize": False}
    costs = dict(saved["state"]["costs"]) if saved["kind"] == "bandit" else {}
    objective = Objective(costs=costs, margin=settings["margin"], minimize=settings["minimize"])
    saved["objective"] = objective.state()
    if features := saved["offer"]["features"]:
        features["parts"] = "null"  # it held only their hashes
    if saved["kind"] == "bandit":  # it was taught the reward with its sign and margin
        saved["state"] = {PLAIN: [saved["state"]["model"], objective.sign * objective.margin]}
    return saved
