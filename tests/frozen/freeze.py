"""Writes the frozen files of a new format version. Never run it over those of a released one.

PYTHONPATH=tests python tests/frozen/freeze.py
"""

import json
import sqlite3
import tempfile
import time
import zipfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
from made_logs import ACTIONS, best_rule, made, read
from serving import Clock, InProcess
from sklearn.linear_model import Ridge
from subjects import build, play

import regretless as rl
from regretless.core.model_file import FORMAT_VERSION
from regretless.learners.registry import LEARNERS

HERE, COLUMNS = Path(__file__).parent, ["age", "device", "noise"]
MAIL = {"worth": {"sale": 40}, "costs": {"a": 1, "b": 1}, "budget": {"per_day": 500}}
MAIL |= {"holdout": 0.5, "reward_wait_seconds": 86_400}


def models():
    table = made(3000)
    rows = table.select(COLUMNS).head(300).to_dicts()
    found = {name: build(name, table=rows) for name in LEARNERS}
    found["regressor"] = rl.SquareCB(ACTIONS, regressor=Ridge(), seed=0)
    found["functions"] = rl.Exp4(ACTIONS, policies=[best_rule], horizon=300, seed=0)
    for learner in found.values():
        play(learner, rows, lambda turn, action: float(action == best_rule(rows[turn])))
    described = {action: {"device": action, "price": ord(action)} for action in ACTIONS}
    found["action-features"] = sales = rl.Bandit(described, seed=0)
    few = [{"device": row["device"], "age": row["age"] // 20} for row in rows]  # a smaller file
    play(sales, few, lambda turn, action: (action == best_rule(rows[turn])) * (5.0 + turn % 7))
    found["objective"] = mails = rl.Bandit(
        rl.combinations(subject=["a", "b"], hour=[8, 12, 18]),
        worth={"sale": 40, "leave": -10},
        budget={"per_day": 50},
        guardrails={"leave": 0.1},
        wait_seconds=86_400,
        seed=0,
    )
    mails.costs = {mails.actions[0]: {"sale": 5}}
    for hour in range(3):
        sent, turns = mails.decide_many(few, time=3600 * hour), np.arange(len(few))
        mails.learn_many(sent, {"sale": turns % 5 == 0, "leave": turns % 30 == 0}, during=(0, 3600))
    analysis = rl.analyze(read(table, context=COLUMNS))
    found |= {name: each.policy for name, each in analysis.contenders.items()}
    found["tables"] = rl.policies.Member(rl.policies.AllTables(ACTIONS, rows[:5]), [0, 1, 2, 1, 0])
    found |= {"always": rl.Always("b"), "uniform": rl.Uniform(ACTIONS, seed=0)}
    found["rule"] = rl.Rule(ACTIONS, best_rule)

    path = HERE / f"models-{FORMAT_VERSION}.zip"
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive:
        probabilities = {
            name: each.probabilities(rows[:5]).tolist() for name, each in found.items()
        }
        archive.writestr(
            "expected.json", json.dumps({"contexts": rows[:5], "chances": probabilities})
        )
        for name, each in found.items():
            archive.writestr(f"{name}.rgl", each.to_bytes())
    bandits = {name: each for name, each in found.items() if isinstance(each, rl.Bandit)}
    predicted = {name: np.array(each.predict(rows[:5])).tolist() for name, each in bandits.items()}
    path.with_suffix(".json").write_text(json.dumps(predicted))


def database():
    """120 finished decisions and one that is waiting, and a bandit with outcomes and a budget."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(time, "time", Clock()) as clock:
        service = InProcess(f"{folder}/service.db", clock)
        service.create(baseline="a", reward_range=[0, 1], warm_up=50)
        for _ in range(2):
            sides = [{"side": "left"}, {"side": "right"}] * 30
            service.traffic(sides, lambda c, action: (action == "a") == (c["side"] == "left"))
        service.create("mail", **MAIL)
        service.ok("POST", "mail/decisions", [{"id": f"m{n}", "unit": n} for n in range(40)])
        sales = [{"unit": n, "event": "sale", "value": 1, "event_id": "first"} for n in range(10)]
        service.ok("POST", "mail/rewards", sales)
        service.wait(900)
        service.decide(id="waiting", context={"side": "right"})
        service.close()
        with closing(sqlite3.connect(f"{folder}/service.db")) as connection:
            (version,) = connection.execute("SELECT * FROM regretless_version").fetchone()
        with zipfile.ZipFile(
            HERE / f"database-{version}.zip", "x", zipfile.ZIP_DEFLATED
        ) as archive:
            archive.write(f"{folder}/service.db", "service.db")


if __name__ == "__main__":
    for freeze in (models, database):
        try:
            freeze()
        except FileExistsError as error:
            print(f"Kept {error.filename}")
