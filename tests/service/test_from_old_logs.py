"""A Personalizer loop's logs warm-start the bandit that then serves the same clients."""

import numpy as np
import polars as pl
from command import regretless
from made_events import BEST, DRINKS, as_dsjson, client_request, events, write
from made_logs import ACTIONS, made, offered, read

import regretless as rl
from regretless.logs.rows import joined


def test_old_logs_teach_what_clients_ask(service, tmp_path):
    old, model = write(tmp_path / "old.json", as_dsjson, 1500), tmp_path / "model.rgl"
    learned = regretless("learn", model, old, "--format", "dsjson", "--actions", ",".join(DRINKS))
    assert learned.status == 0, learned.err
    service.create(actions=list(DRINKS), model=str(model))
    visits, probabilities = list(events(20, seed=1)), []
    for visit in visits:
        ranked = service.ok("POST", "shop/personalizer/v1.0/rank", client_request(visit))
        by_id = {each["id"]: each["probability"] for each in ranked["ranking"]}
        probabilities.append(by_id[BEST[visit.weather]])
        service.wait(0.01)  # so that the export has them in this order
    assert min(probabilities) > 0.8

    service.wait()
    export = tmp_path / "export.parquet"
    assert regretless("export", "shop", "--db", service.url, "--out", export).status == 0
    logs = rl.read_log(export), rl.read_log(write(old, as_dsjson, 20, seed=1), format="dsjson")
    served, logged = (joined(list(log.chunks())) for log in logs)
    assert served.contexts.layout.columns == logged.contexts.layout.columns
    assert np.array_equal(served.contexts.cells, logged.contexts.cells)
    for (one, _), (other, _) in zip(offered(served), offered(logged), strict=True):
        assert sorted(one.ids) == list(other.ids)
        assert one.features.layout.columns == other.features.layout.columns
        assert np.array_equal(one.only(other.ids).features.cells, other.features.cells)


def test_a_policy_from_analyze_plays_its_next_choice_when_its_first_is_not_on_offer(
    service, tmp_path
):
    table = made(personal=False, uniform=True).filter(
        (pl.col("action") != "c") | (pl.col("reward") == 0)
    )
    policy = rl.analyze(read(table, randomized=True, context=[])).policy
    policy.save(tmp_path / "policy.rgl")
    service.create(actions=ACTIONS, model=str(tmp_path / "policy.rgl"), holdout=0)
    assert [policy.decide(None, offer).action for offer in (ACTIONS, ["c", "b"])] == ["a", "b"]
    served = service.decide(actions=["c", "b"])
    assert (served["action"], served["probability"]) == ("b", 1)
    assert [each["action"] for each in service.decide(count=3)["ranking"]] == ["a", "b", "c"]
