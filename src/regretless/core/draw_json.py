"""A decision or a ranking as JSON.

It holds the context both as it was given, for users' own functions, and as it was read, so that
no change of type on the way can change what is learned. Of the actions' features it holds only
those of the actions drawn, which are all that learning needs.
"""

import json
from typing import Any

import numpy as np

from regretless.core.actions import Offer, UnrecordedOffer, read_action, with_features_from
from regretless.core.contexts import Contexts
from regretless.core.draw import Draw, recorded
from regretless.core.errors import InputError, shown
from regretless.core.json_values import as_json_value, untagged
from regretless.core.limits import MAX_MAGNITUDE
from regretless.core.times import read_times

_VERSION = 1


def encode(kind: str, draw: Draw) -> str:
    offer = draw.offer
    record = {
        "kind": kind,
        "version": _VERSION,
        "context": as_json_value(draw.contexts.records[0], tagged=True),
        "read": _rows(draw.contexts),
        "actions": [offer.ids[index] for index in draw.chosen.tolist()],
        "offered": offer.ids,
        "offer_recorded": not isinstance(offer, UnrecordedOffer),
        "probabilities": as_json_value(draw.probabilities),
        "features": None if offer.features is None else _rows(offer.features.take(draw.chosen)),
        "parts": as_json_value(list(map(offer.parts, draw.chosen.tolist())), tagged=True),
        "number": draw.first,
        "time": None if draw.times is None else draw.times.item(0),
        "memo": None if draw.memo is None else draw.memo.item(0),
    }
    return json.dumps(record, separators=(",", ":"))


def decode(text: str | bytes) -> tuple[str, Draw]:
    try:
        record = json.loads(text, object_hook=untagged)
        if record["version"] > _VERSION:
            raise InputError("A later release wrote this decision. Upgrade regretless.")
        return record["kind"], _draw(record)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
        raise InputError(
            f"from_json takes the text that to_json gave, not {shown(text)}."
        ) from None


def _draw(record: dict[str, Any]) -> Draw:
    ids, actions = tuple(map(read_action, record["offered"])), tuple(record["actions"])
    offer = Offer(ids) if record["offer_recorded"] else UnrecordedOffer(ids)
    if record["features"] is not None:
        parts = record.get("parts") or [None] * len(actions)
        drawn = Offer(actions, _contexts(record["features"], parts))
        offer = with_features_from(drawn, offer)
    probabilities = np.array(record["probabilities"], np.float64).reshape(len(actions), len(ids))
    propensities = probabilities[np.arange(len(actions)), offer.position.indices(actions)]
    chosen = recorded(offer, actions, np.minimum(propensities, 1).tolist())[1]
    if len(chosen) != 1 and (record["kind"] != "ranking" or not len(chosen)):
        raise ValueError
    memo = None if record["memo"] is None else np.array([record["memo"]], np.int64)
    contexts = _contexts(record["read"], [record["context"]])
    times = read_times(record.get("time"), 1)
    return Draw(contexts, offer, probabilities, chosen, int(record["number"]), memo, times=times)


def _rows(contexts: Contexts) -> dict[str, Any]:
    """Their state, less the columns that only other rows of their batch have."""
    state = contexts.state()
    used, columns = np.unique(state["sparse"]["columns"], return_inverse=True)
    names = [state["columns"][at] for at in used.tolist()]
    sparse = {
        part: array.tolist() for part, array in (state["sparse"] | {"columns": columns}).items()
    }
    times = [column.name for column in names if column.name in state["times"]]
    return state | {"columns": names, "times": times, "sparse": sparse}


def _contexts(state: dict[str, Any], records: list[Any]) -> Contexts:
    starts, columns = (np.array(state["sparse"][part], np.int64) for part in ("starts", "columns"))
    values = np.array(state["sparse"]["values"], np.float64)
    # Kernels do not check their indices.
    if not (
        starts.shape == (len(records) + 1,)
        and starts[0] == 0
        and columns.shape == values.shape == (starts[-1],)
        and (np.diff(starts) >= 0).all()
        and ((columns >= 0) & (columns < len(state["columns"]))).all()
        and (np.abs(values) <= MAX_MAGNITUDE).all()
        and all(isinstance(name, str) for name, _ in state["columns"])
    ):
        raise ValueError
    sparse = {"starts": starts, "columns": columns, "values": values}
    return Contexts.from_state(state | {"sparse": sparse}, records)
