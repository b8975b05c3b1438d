"""What the dashboard says. test_browser.py has how it behaves."""

import html
import re

import numpy as np
import pytest

import regretless as rl
from regretless.service.http.access import Role
from regretless.service.http.timeline import timeline
from regretless.service.learning.time_series import Bucket, TimeSeries
from regretless.service.status import status_of


def page(service, path="/dashboard/shop"):
    reply = service.request("GET", path)
    assert reply.status_code == 200, reply.text
    return reply.text


def words(markup):
    main = markup.partition("<main")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def by_tier(context, action):
    return action == ("b" if context["tier"] == "gold" else "a")


def visitors(count, seed=0):
    rng = np.random.default_rng(seed)
    tiers, ages = rng.choice(["gold", "plain"], count, p=[0.3, 0.7]), rng.integers(20, 60, count)
    return [{"tier": str(tier), "age": int(age)} for tier, age in zip(tiers, ages, strict=True)]


def test_the_present_policy_is_a_short_rule_that_says_how_faithful_it_is(either):
    either.create(holdout=0)
    either.traffic(visitors(50), by_tier)
    assert either.status()["rule"] is None
    for seed in range(3):
        either.traffic(visitors(200, seed), by_tier)
    either.wait(61)
    rule = either.status()["rule"]
    cases = {case["when"]: case["action"] for case in rule["cases"]}
    assert cases == {"tier is gold": "b", "tier is plain": "a"}
    assert rule["matches"] > 0.95
    assert "tier is gold b " in words(page(either))

    either.ok("POST", "shop/pin", {"version": 1})  # it knows nothing, and so plays uniformly
    either.wait(61)
    rule = either.status()["rule"]
    assert (rule["version"], len(rule["cases"]), rule["matches"]) == (1, 1, pytest.approx(0.5))
    assert "only a rough guide" in words(page(either))


def test_the_rule_is_over_what_each_visitor_was_offered(service):
    service.create(holdout=0)
    for language in ("de", "fr") * 3:
        offer = [f"{language}-long", f"{language}-short"]
        service.traffic([{"language": language}] * 150, lambda _, a: "short" in a, actions=offer)
    service.wait(61)
    rule = service.status()["rule"]
    cases = {case["when"]: case["action"] for case in rule["cases"]}
    assert cases == {"language is de": "de-short", "language is fr": "fr-short"}
    assert rule["matches"] > 0.9


def test_a_fixed_policy_has_a_rule_and_none_outlives_its_decisions(service):
    service.create(retention_days=1)
    service.request("PUT", "/bandits/shop/model", content=rl.Always("b").to_bytes())
    service.traffic(visitors(150), by_tier)
    assert service.status()["rule"]["words"] == ["Always: b"]
    service.wait(86_400 + 100)
    service.wait(3600)
    assert service.status()["rule"] is None


@pytest.mark.slow
def test_harm_comes_first_and_its_reason_outlasts_a_rollback(either):
    either.create("fine")
    either.create(baseline="a", warm_up=100, holdout=0.3)
    for _ in range(10):
        either.traffic([{}] * 500, lambda _, action: action == "b")
    assert 'b class="good"' in page(either)
    either.ok("POST", "shop/pin", {"version": either.status()["model_version"]})
    while not either.status()["fell_back"]:
        either.traffic([{}] * 200, lambda _, action: action == "a")
    status, markup = either.status(), page(either)
    assert status["alerts"][0]["level"] == "critical"
    assert status["alerts"][0]["since"] == status["fell_back"]
    assert re.search(
        r"worse than the baseline.* Since .* UTC.* Its lift was -", words(markup)[:400]
    )
    assert markup.count('class="mark harm"') >= 3
    overview = page(either, "/")
    assert overview.index("bandit-shop") < overview.index("bandit-fine")
    assert not re.search(r'class="(state )?good"', markup + overview.partition("bandit-fine")[0])

    either.ok("POST", "shop/rollback", {"version": 2})
    either.wait()
    said = words(page(either))
    assert re.search(r"Its lift was -.*since been changed, and gets no traffic until", said)
    either.ok("POST", "shop/resume")
    said = words(page(either))
    assert "measured afresh since the latest change (resumed" in said
    assert "Fell back to the baseline: the lift was -" in said


def test_rewards_that_stop_are_at_the_top_of_both_pages(service):
    service.create(warm_up=0)
    service.traffic(visitors(300), by_tier)
    service.traffic(visitors(300), lambda *_: 0)
    for path in ("/dashboard/shop", "/dashboard"):
        assert "No reward has arrived" in words(page(service, path))[:200]
        assert 'class="state critical"' in page(service, path)


def test_a_decision_is_found_by_its_id_or_its_unit(service):
    service.create()
    for number in range(15):
        service.decide(id=f"d{number}", unit=f"u{number % 3}", context={"n": number})
        service.wait(1)
    for find, expected in {
        "": range(14, 4, -1),
        "d2": [2],
        "u1": [13, 10, 7, 4, 1],
        "?": [],
    }.items():
        markup = page(service, f"/dashboard/shop?find=%20{find}")
        assert re.findall(r'id="decision-d(\d+)"', markup) == list(map(str, expected))


def test_many_actions_and_an_old_pinned_version_are_all_shown(service):
    service.create(actions=[f"offer {number}" for number in range(40)])
    for _ in range(8):
        service.traffic([{}] * 100, lambda _, action: action.endswith("7"))
    assert words(page(service)).partition("If always played")[2].count("offer ") == 40
    service.ok("POST", "shop/pin", {"version": 2})
    assert "2 (served) (pinned)" in page(service).partition('id="older"')[0]


def test_charts_tell_close_values_apart_and_leave_a_gap_in_traffic_empty():
    series = TimeSeries()
    means = {0: 999.6, 2: 999.7, 40: 999.8, 42: 999.7}
    series.add([(time, Bucket(1, 1, mean, {'"a"': 1})) for time, mean in means.items()], max(means))
    rewards = timeline(series, [], now=60).charts[1]
    assert rewards.labels == ["999.55", "999.70", "999.85"]
    assert [len(line) for line in rewards.lines] == [2, 2]
    assert rewards.lines[-1][-1][0] < 0.75  # the silence up to now shows too


@pytest.mark.parametrize("path", ["/", "/dashboard", "/dashboard/", "/dashboard/shop/"])
def test_links_work_from_every_spelling_of_a_page(service, path):
    service.create()
    reply = service.request("GET", path)
    links = re.findall(r'(?:href|data-post)="([^"]+)"', reply.text)
    found = {reply.url.join(link).path for link in links}
    assert found in ({"/dashboard/shop"}, {"/dashboard", "/bandits/shop/pin"})


def test_errors_are_pages_and_the_wrong_key_is_asked_for_again(start, sqlite_url):
    service = start(sqlite_url, keys={Role.DECIDER: "decide", Role.ADMIN: "admin"})
    reply = service.request("GET", "/dashboard", auth=("", "decide"))
    assert (reply.status_code, "www-authenticate" in reply.headers) == (401, True)
    assert "admin key" in words(reply.text)
    reply = service.request("GET", "/dashboard/<b>nope", auth=("", "admin"))
    assert (reply.status_code, "<b>nope" in reply.text) == (404, False)
    assert 'href="../dashboard"' in reply.text


def test_traffic_is_charted_when_it_came_though_learning_had_paused(either):
    either.create()
    for _ in range(3):
        either.ok("POST", "shop/decisions", [{}] * 4)
        either.clock.now += 10
    either.wait()
    buckets = status_of(either.database, "shop")[1].lifetime.buckets
    assert [bucket.decisions for bucket in buckets.values()] == [4, 4, 4]


def test_it_shows_the_objective_each_outcome_and_every_event(service):
    costs = {"b": {"per_decision": 0.5, "sale": 4}}
    service.create(actions=["a", "b", "c"], worth={"sale": 40, "<i>": -1}, costs=costs)
    service.create(actions=["a", "b", "c"], report_lag_seconds=0)
    ranking, silent = service.decide(count=2), service.decide()
    second = service.stored(ranking["id"])["ranking"][1]["action"]
    service.reward(ranking["id"], 1, event="sale", action=second)
    service.wait()
    service.reward(silent["id"], 2, event="sale")
    said = words(page(service))
    assert "The highest total worth of the outcomes below, less the costs." in said
    assert "<i> -1 0" in said
    assert "sale 40 0.500" in said
    assert "b 0.5 for each decision and 4 for each sale." in said
    assert re.search(rf"sale of 1 for {second} at [\d-]+ [\d:]+ UTC", said)
    assert re.search(
        r"none came in time, so it counts as 0 sale of 2 at .*, too late to count", said
    )


def test_a_unit_s_list_says_when_it_is_cut_short(service):
    service.create()
    service.traffic([{}] * 70, lambda *_: 0, units=["ann"] * 70)
    assert "the latest 50, and the unit has more" in words(
        page(service, "/dashboard/shop?find=ann")
    )


def test_an_outage_of_rewards_is_listed_once_they_return(service):
    service.create()
    for pays in (1, 0, 1):
        service.traffic([{}] * 150, lambda *_, pays=pays: pays)
    said = words(page(service))
    assert re.search(
        r"Rewards returned, after 150 decisions with none since [\d-]+ [\d:]+ UTC", said
    )


def test_a_budget_is_shown_and_one_that_cannot_be_met_is_an_alert(service):
    service.create(costs={"a": 1, "b": 2}, budget={"per_decision": 0.5})
    service.traffic([{}] * 50, lambda _, action: 5 * (action == "b"))
    (limit,), (warning,) = service.status()["limits"], service.status()["warnings"]
    assert (limit["most"], limit["used"], limit["reachable"]) == (0.5, pytest.approx(1, 0.1), False)
    assert "No policy can meet that" in warning
    assert "Budget per decision: 1." in words(page(service))


@pytest.mark.parametrize("in_request", [False, True])
def test_the_rule_is_that_of_the_policy_within_its_budget(service, in_request):
    costs = {"costs": {"b": 1}}
    service.create(margin=20, budget={"per_decision": 0.45}, **{} if in_request else costs)
    rates, rng = {"gold": 0.9, "basic": 0.3}, np.random.default_rng(0)
    for _ in range(6):
        service.traffic(
            [{"tier": tier} for tier in rates] * 100,
            lambda context, action: action == "b" and rng.random() < rates[context["tier"]],
            **costs if in_request else {},
        )
    cases = service.status()["rule"]["cases"]
    assert {case["action"]: case["share"] for case in cases} == {"a": 0.5, "b": 0.5}


def test_a_changed_cost_is_given_by_its_values(service):
    service.create(costs={"a": 1, "b": 0.5})
    service.create(costs={"a": 1, "b": 5}, max_share={"b": 0.3})
    assert "costs for b from 0.5 to 5; max_share for b from unset to 0.3." in words(page(service))
