"""Who gets in, and what is refused."""

import asyncio
import base64
import json
import threading
import time

import pytest
from command import regretless
from prometheus_client.parser import text_string_to_metric_families

from regretless.service import batcher, engine, fairness, offers
from regretless.service.errors import OverloadedError, UnavailableError
from regretless.service.http.access import ADMIN_KEY, DECIDE_KEY, Role
from regretless.service.requests import AddressedReward, DecisionRequest

KEYS = {Role.DECIDER: "d" * 16, Role.ADMIN: "a" * 16}
DECISIONS = "/bandits/shop/decisions"


def bearer(role):
    return {"Authorization": f"Bearer {KEYS[role]}"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_keys_a_foreign_host_or_origin_is_refused(service, headers, status):
    service.create()
    assert service.request("POST", DECISIONS, {}, headers=headers).status_code == status
    assert service.request("GET", "/", headers=headers).status_code == status


def test_one_key_decides_and_the_other_administers(start, sqlite_url):
    service = start(sqlite_url, keys=KEYS)
    decider, admin = bearer(Role.DECIDER), bearer(Role.ADMIN)
    routes = [
        ("PUT", "/bandits/shop", {"actions": ["a"]}),
        *[("POST", f"/bandits/shop/{verb}", {}) for verb in ("pin", "resume")],
        ("POST", "/bandits/shop/rollback", {"version": 1}),
        *[
            ("GET", path, None)
            for path in ("/", "/dashboard/shop", "/metrics", "/bandits", "/bandits/shop")
        ],
        *[("GET", f"/bandits/shop/{part}", None) for part in ("decisions", "model", "changes")],
        ("DELETE", "/bandits/shop/units/u", None),
        ("DELETE", "/bandits/shop", None),
        ("PUT", "/bandits/shop", {"actions": ["a"]}),
    ]
    for route in routes:
        found = [service.request(*route, headers=h).status_code for h in ({}, decider, admin)]
        assert found in ([401, 403, 200], [401, 403, 201]), route
    assert (
        service.request("POST", DECISIONS, {}, headers={"Authorization": "Bearer no"}).status_code
        == 401
    )
    assert service.request(
        "POST", DECISIONS, {"id": "x"}, headers=decider | {"Host": "b.example"}
    ).is_success
    assert service.request("GET", DECISIONS + "/x", headers=decider).status_code == 403
    assert service.request("GET", "/health").is_success

    browser = {"Authorization": "Basic " + base64.b64encode(b"me:" + b"a" * 16).decode()}
    assert service.request("GET", "/", headers=browser).is_success
    foreign = browser | {"Origin": "https://page.example"}
    assert service.request("POST", "/bandits/shop/resume", headers=foreign).status_code == 403


@pytest.mark.parametrize(
    "keys", [("", ""), ("k" * 16, ""), ("k" * 16, "k" * 16), ("short", "k" * 16)]
)
def test_it_refuses_to_start_off_loopback_without_two_good_keys(keys, monkeypatch, tmp_path):
    monkeypatch.setenv(DECIDE_KEY, keys[0])
    monkeypatch.setenv(ADMIN_KEY, keys[1])
    monkeypatch.setattr("regretless.service.server._bind", pytest.fail)
    ran = regretless("serve", "--host", "0.0.0.0", "--db", tmp_path / "x.db")
    assert (ran.status, list(tmp_path.iterdir())) == (2, [])
    assert ADMIN_KEY in ran.err


@pytest.mark.parametrize(
    ("path", "content", "status", "cause"),
    [
        (DECISIONS, b"{", 400, "not JSON"),
        (DECISIONS, b'{"context": {"a": "\xff"}}', 400, "not JSON"),
        (DECISIONS, b'{"contxt": {}}', 422, "unknown field `contxt`"),
        (DECISIONS, b'{"context": {"age": 1e200}}', 422, "'age'"),
        (DECISIONS, b'{"context": {"a": ' + b"[" * 20 + b"1" + b"]" * 20 + b"}}", 422, "nested"),
        (DECISIONS, b'{"context": {"a": ' + b"[" * 400_000, 422, "nested"),
        (DECISIONS, b'{"actions": [1, "1"]}', 422, "twice"),
        (DECISIONS, b'{"actions": [' + b"1," * 10_000 + b"1]}", 422, "10000"),
        (DECISIONS, b'{"id": "a\\u0000"}', 422, "control character"),
        (DECISIONS, b" " * 1_000_001, 413, "1 MB"),
        (DECISIONS + "/x/reward", b'{"value": "1"}', 422, "value"),
        ("/bandits/other/decisions", b"{}", 404, "PUT /bandits"),
        ("/bandits/a%00/decisions", b"{}", 404, "no bandit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_cause_and_stores_nothing(service, path, content, status, cause):
    service.create()
    response = service.request("POST", path, content=content)
    assert (response.status_code, service.status()["decisions"]) == (status, 0)
    assert cause in response.json()["error"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"baseline": "c"}, "must be an action ('a', 'b') or a policy file"),
        ({"model": __file__}, "not a regretless model"),
        ({"reward_wait_seconds": 31 * 86_400}, "reward_wait_seconds"),
        ({"reward_range": [1, 0]}, "lower first"),
        ({"holdout": 10}, "holdout"),
    ],
)
def test_bad_settings_create_nothing(service, settings, cause):
    response = service.request("PUT", "/bandits/shop", {"actions": ["a", "b"], **settings})
    assert (response.status_code, service.request("GET", "/bandits").json()) == (422, [])
    assert cause in response.json()["error"]


def test_a_stalled_database_gives_overload_and_then_a_clear_failure(monkeypatch):
    monkeypatch.setattr(batcher, "MAX_WAITING", 3)
    monkeypatch.setattr(batcher, "PATIENCE_SECONDS", 0.05)
    moving = threading.Event()

    async def scenario():
        queue = batcher.Batcher(lambda jobs: moving.wait() and jobs)
        waiting = [queue.submit(1, [job]) for job in range(3)]
        with pytest.raises(OverloadedError):
            queue.submit(1, [3])
        answers = await asyncio.gather(*waiting, return_exceptions=True)
        moving.set()
        return [type(answer) for answer in answers], await queue.submit(1, [4])

    assert asyncio.run(scenario()) == ([UnavailableError] * 3, [4])


def test_metrics_count_requests_and_decisions(service):
    service.create()
    service.reward(service.decide()["id"], 1)
    families = text_string_to_metric_families(service.request("GET", "/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert (
        samples["regretless_decisions_total", "shop"]
        == samples["regretless_rewards_total", "shop"]
        == 1
    )
    assert samples["regretless_request_seconds_count", "decide", "200"] == 1
    buckets = {k[1]: n for k, n in samples.items() if "decide" in k and "bucket" in k[0]}
    assert (buckets["+Inf"], len(buckets), "1.0" in buckets) == (1, 11, True)


def test_a_broken_model_fails_no_other_request_in_its_commit(service, monkeypatch):
    for name in ("broken", "shop"):
        service.create(name)
    id = service.decide()["id"]
    monkeypatch.setattr(
        service.engine.served.loaded["broken"].policy, "probabilities", lambda *_, **__: 1 / 0
    )

    async def together():
        calls = (
            service.engine.decide("broken", [DecisionRequest()]),
            service.engine.reward("shop", [AddressedReward(1, id=id)]),
        )
        return await asyncio.gather(*calls, return_exceptions=True)

    (failed,), (rewarded,) = service.loop.run_until_complete(together())
    assert (type(failed), rewarded.status, rewarded.reward) == (ZeroDivisionError, "accepted", 1)


def test_no_request_waits_for_ever_behind_slow_commits(monkeypatch):
    monkeypatch.setattr(batcher, "MAX_BATCH", 1)
    monkeypatch.setattr(batcher, "PATIENCE_SECONDS", 0.2)
    done = []

    async def scenario():
        queue = batcher.Batcher(lambda jobs: time.sleep(0.01) or done.extend(jobs) or jobs)
        return await asyncio.gather(
            *(queue.submit(1, [n]) for n in range(50)), return_exceptions=True
        )

    assert isinstance(asyncio.run(scenario())[-1], UnavailableError)
    assert 49 not in done


def test_health_returns_only_once_the_database_takes_a_write(service, monkeypatch):
    monkeypatch.setattr(engine, "_UNHEALTHY_SECONDS", 0)
    monkeypatch.setattr(engine, "REFRESH_SECONDS", 0.01)
    service.create()

    def health():
        with pytest.raises(TimeoutError):
            service.loop.run_until_complete(asyncio.wait_for(service.engine.keep_fresh(), 0.3))
        return service.request("GET", "/health").status_code

    def full():
        raise UnavailableError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(service.database, "writing", full)
        assert service.request("POST", DECISIONS).status_code == 503
        assert health() == 503
    assert health() == 200


def test_sparse_action_features_cannot_fill_the_memory(service):
    service.create()
    sparse = {f"a{n}": {"tags": [f"t{n}"]} for n in range(2001)}
    response = service.request("POST", DECISIONS, {"actions": sparse})
    assert "at most 1,999 distinct features" in response.json()["error"]
    short, bulky = (json.dumps(dict(list(sparse.items())[:count])) for count in (10, 200))
    assert offers.offer_from(short) is offers.offer_from(short)
    assert offers.offer_from(bulky) is not offers.offer_from(bulky)


def test_a_405_says_what_is_allowed(service):
    response = service.request("POST", "/bandits/shop")
    assert (response.status_code, response.headers["allow"]) == (405, "GET, HEAD, PUT, DELETE")


def test_one_bandits_backlog_does_not_come_before_anothers_request(monkeypatch):
    monkeypatch.setattr(batcher, "MAX_BATCH", 2)
    monkeypatch.setattr(batcher, "MAX_WAITING", 20)
    done = []

    async def scenario():
        queue = batcher.Batcher(lambda jobs: done.extend(jobs) or jobs)
        waiting = [queue.submit(1, ["busy"]) for _ in range(20)]
        with pytest.raises(OverloadedError):
            queue.submit(1, ["busy"])
        await asyncio.gather(*waiting, queue.submit(2, ["quiet"]))

    asyncio.run(scenario())
    assert done.index("quiet") == 1


@pytest.mark.parametrize("large", [{"actions": list(range(500))}, [0] * 300_000])
def test_large_requests_take_turns_and_too_many_are_refused(service, monkeypatch, large):
    monkeypatch.setattr(fairness, "MAX_WAITING", 4)
    for name in ("large", "shop"):
        service.create(name)
    service.decide()
    answered, content = [], json.dumps(large)

    async def post(name, body):
        response = await service.client.post(f"/bandits/{name}/decisions", content=body)
        answered.append((name, response.status_code))

    async def together():
        await asyncio.gather(*(post("large", content) for _ in range(8)), post("shop", "{}"))

    service.run(together())
    assert answered.count(("large", 429)) >= 3
    assert ("shop", 200) in answered
