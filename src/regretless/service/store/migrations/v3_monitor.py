"""A bandit's progress from format 2 to 3, in which each of the monitor's samples is `Evidence`."""

import base64
from typing import Any

import numpy as np


def upgraded_progress(progress: dict[str, Any], holdout: float, rewards: int) -> dict[str, Any]:
    old = progress.get("monitor", {})
    monitor = {name: value for name, value in old.items() if name != "gained_before"}
    for name in {"overall", "last_window"} & old.keys():
        monitor[name] = _evidence(old[name], holdout)
    for window in monitor.get("windows", ()):
        window["evidence"] = _evidence(window.pop("sample"), holdout)
    if scale := old.get("scale"):
        _, values, counts = _array(scale["histogram"].get("cells"), 3)
        scale["histogram"] = {"cells": np.array([values, 0 * values, 0 * values, counts]).tolist()}
        scale["scales"] = [1, 1]
    if old.get("gained"):
        monitor["total"] = {"carried": old["gained"]}
    for series in {"lifetime", "recent"} & progress.keys():  # shares were of those finished
        for bucket in progress[series]["buckets"].values():
            made, finished, _, actions = bucket
            bucket[3] = {action: count * made // finished for action, count in actions.items()}
    return progress | {"monitor": monitor, "rewarded": min(rewards, progress.get("finished", 0))}


def _evidence(sample: dict[str, Any], holdout: float) -> dict[str, Any]:
    """The products are left at zero, since they serve only an interval for one look."""
    control, rewards, counts = _array(sample["histogram"].get("cells"), 3)
    if not len(counts) or holdout == 1:
        return {}
    weights = np.array([control, np.maximum(1 - holdout * control, 0) / (1 - holdout)])
    totals, earned = weights @ counts, weights @ (rewards * counts)
    groups = None
    if sample.get("by_group"):
        rows, weight, reward, weighted = _array(sample["by_group"], 4)
        lead, others = np.array([weighted - reward, rows - holdout * weight]) / (1 - holdout)
        groups = np.array([rows, lead, weight, others]).tolist()
        earned = np.array([weighted.sum(), weighted.sum() - lead.sum()])  # as the groups cut them
    sums = np.array([counts.sum(), earned[0] - earned[1], *totals, *earned]).tolist()
    zeros = {"products": np.zeros((5, 4, 4)).tolist(), "leverages": np.zeros((2, 4)).tolist()}
    removed = weights @ (rewards * counts) - earned
    return {
        "moments": {"sums": sums, "groups": groups, **zeros},
        "sides": np.transpose([totals, weights**2 @ counts, earned, removed]).tolist(),
        "histogram": {"cells": np.array([rewards, *weights, counts]).tolist()},
    }


def _array(text: str | None, rows: int) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text or ""), "<f8").reshape(rows, -1)
