"""A real server, as a visitor, a fuzzer and Microsoft's clients see it."""

import subprocess
import sys
from pathlib import Path

import pytest
from azure.ai.personalizer import PersonalizerClient
from azure.cognitiveservices import personalizer as older
from azure.cognitiveservices.personalizer import models
from azure.core.credentials import AzureKeyCredential
from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from msrest.authentication import CognitiveServicesCredentials
from serving import eventually

from regretless.service.http.access import ADMIN_KEY, DECIDE_KEY

KEY, ADMIN = "decide-" * 3, "admin-" * 3


@pytest.mark.slow
def test_the_demo_learns_and_its_dashboard_says_who_gets_what(launch, sqlite_url):
    server = launch(sqlite_url, "--demo")
    eventually(lambda: server.status("demo").get("lift") and server.status("demo")["rule"])
    page = server.client.get("/dashboard/demo").text
    for part in ("Lift over the baseline", "Who gets what", "This rule matches", "Mean reward"):
        assert part in page


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(launch, postgres, tmp_path):
    server = launch(postgres.new_database())
    server.client.put("/bandits/shop", json={"actions": ["a", "b"], "reward_wait_seconds": 0.1})
    server.client.post("/bandits/shop/decisions", json={"id": "known"})
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"path.name" = "shop"\n"path.id" = "known"\n'
    )
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.address}/openapi.json",
    ]
    command += [
        "--checks",
        checks,
        "--phases",
        "coverage,fuzzing",
        "--max-examples",
        "25",
        "--seed",
        "0",
    ]
    command += ["--exclude-operation-id", "delete_bandit"]  # which would spare the other routes
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
    assert server.status()["decisions"] > 1
    assert [event for event in server.events() if event["level"] == "error"] == []


@pytest.fixture
def personalizer(launch, sqlite_url):
    server = launch(sqlite_url, env={DECIDE_KEY: KEY, ADMIN_KEY: ADMIN})
    server.client.headers["Authorization"] = f"Bearer {ADMIN}"
    server.client.put("/bandits/shop", json={"reward_wait_seconds": 1})
    return server, f"{server.address}/bandits/shop"


@pytest.mark.slow
def test_microsofts_clients_teach_it_unchanged(personalizer):
    server, endpoint = personalizer
    newer = PersonalizerClient(endpoint, AzureKeyCredential(KEY))
    old = older.PersonalizerClient(endpoint, CognitiveServicesCredentials(KEY))
    foods = {"soup": "cold", "salad": "hot", "toast": None}
    actions = [{"id": food, "features": [{"served": {"warm": food != "salad"}}]} for food in foods]

    def visit(turn):
        weather = ["hot", "cold"][turn % 2]
        context = [{"user": {"visits": turn % 3}}, {"weather": weather}]
        if turn % 4 < 2:
            ranked = newer.rank({"actions": actions, "contextFeatures": context})
            right = foods[ranked["rewardActionId"]] == weather
            newer.reward(ranked["eventId"], {"value": float(right)})
        else:
            rankable = [models.RankableAction(**action) for action in actions]
            ranked = old.rank(models.RankRequest(actions=rankable, context_features=context))
            right = foods[ranked.reward_action_id] == weather
            old.events.reward(ranked.event_id, float(right))
        return right

    for sent in (50, 100, 150):
        list(map(visit, range(50)))
        eventually(
            lambda n=sent: (
                server.client.get("/bandits/shop/versions").json()[0]["learned"] >= n - 10
            )
        )
    assert sum(map(visit, range(40))) >= 32

    request = {"actions": actions, "excludedActions": ["soup"], "deferActivation": True}
    for id in ("shown", "hidden"):
        ranked = newer.rank(request | {"eventId": id})
        newer.reward(id, {"value": 1})
    old.events.activate("shown")
    assert ranked["ranking"][0]["id"] == ranked["rewardActionId"] != "soup"
    assert ranked["ranking"][-1] == {"id": "soup", "probability": 0}
    assert sum(each["probability"] for each in ranked["ranking"]) == pytest.approx(1)
    eventually(lambda: server.status()["learned"] == 191 and not server.status()["waiting"])
    assert server.status()["never_activated"] == 1

    with pytest.raises(HttpResponseError, match="not supported") as refusal:
        newer.rank_multi_slot({"actions": actions, "slots": []})
    assert refusal.value.error.code == "BadRequest"
    with pytest.raises(HttpResponseError) as refusal:
        newer.reward("unknown", {"value": 1})
    assert refusal.value.error.code == "ResourceNotFound"
    with pytest.raises(models.ErrorResponseException) as refusal:
        old.rank(models.RankRequest(actions=[]))
    assert refusal.value.error.error.code == "BadRequest"
    with pytest.raises(ClientAuthenticationError):
        PersonalizerClient(endpoint, AzureKeyCredential("wrong")).rank(request)
