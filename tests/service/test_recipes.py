"""The code of docs/recipes.md, against simulated users whose tastes are known."""

import json
import re
import threading
from pathlib import Path

import httpx
import numpy as np
import pytest

from regretless.client.connection import Connections

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text("utf-8")
DAY = 86_400


@pytest.fixture
def recipe(service, monkeypatch):
    """The page's names. Its client reaches a service in this process, on a clock that we move."""
    turn = threading.Lock()

    def forward(request):
        with turn:
            reply = service.request("POST", request.url.path, json.loads(request.content))
        return httpx.Response(reply.status_code, content=reply.content)

    monkeypatch.setattr(Connections, "_transport", lambda _: httpx.MockTransport(forward))
    for name, settings in re.findall(r"PUT \S+/bandits/(\w+)[^']*'([^']*)'", PAGE):
        service.ok("PUT", name, json.loads(settings.replace("\\\n", "")))
    *blocks, closing = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec("\n".join(blocks).replace("timeout=0.2", "timeout=60"), names := {})

    def wait(seconds):
        assert names["client"].flush(60)
        service.wait(seconds + 1)

    yield names | {"wait": wait}
    exec(closing, names)
    assert names["client"].rewards.delivered > 0
    assert names["client"].rewards.refused == names["client"].rewards.late == 0


@pytest.mark.slow
def test_the_widget_puts_first_what_earns_most_and_not_what_is_clicked_most(recipe):
    rng, seen = np.random.default_rng(0), [1, 0.6, 0.35]
    # For a product on the user's own topic: how often it is clicked, and then bought for 5.
    kinds = {"gadget": (0.8, 0.0), "staple": (0.6, 0.9), "filler": (0.2, 0.0)}
    stock = {f"{t} {k}": {"topic": t, "kind": k} for k in reversed(kinds) for t in ("ski", "sail")}
    tops = []
    for visit in range(500):
        likes = ["ski", "sail"][rng.integers(2)]
        widget_id, shown = recipe["fill_widget"](f"u{visit}", {"likes": likes}, stock)
        assert len(set(shown)) == 3
        for position, product in enumerate(shown):
            click, purchase = kinds[stock[product]["kind"]]
            if rng.random() < seen[position] * click * (1 if likes in product else 0.1):
                recipe["clicked"](widget_id, product)
                if rng.random() < purchase:
                    recipe["bought"](widget_id, product, 5.0)
        tops.append(shown[0] == f"{likes} staple")
        if visit % 50 == 49:
            recipe["wait"](3600)
    assert np.mean(tops[-150:]) > 0.8


@pytest.mark.slow
def test_coupons_go_where_they_earn_most_within_the_budget(recipe, service):
    rng, orders, spent, given = np.random.default_rng(0), [], np.zeros(7), []
    buys = {"swayed": (0.1, 0.7), "nudged": (0.3, 0.5), "loyal": (0.6, 0.6)}  # without, and with
    service.clock.now += DAY - service.clock.now % DAY
    for day in range(len(spent)):
        for visit in range(720):
            kind, customer = rng.choice(list(buys)), f"c{day}-{visit}"
            has_coupon = recipe["coupon_for"](customer, {"kind": kind}) == "5 off"
            given.append((kind, has_coupon))
            if rng.random() < buys[kind][has_coupon]:
                spent[day] += 5 * has_coupon
                when = service.clock.now + 1 + rng.exponential(DAY / 2)
                orders.append((f"o{customer}", customer, when, False))
            if visit % 30 == 29:
                recipe["wait"](3599)
        now = service.clock.now
        recipe["load_orders"]([each for each in orders if now - 2 * DAY < each[2] < now])
    status, latest = service.status("coupons"), [kind for kind, has in given[-2160:] if has]
    assert status["rewards"] == sum(each[2] < now for each in orders)
    assert (status["waiting"], status["warnings"]) == (len(given), [])
    assert 0.7 * 600 < spent[2:].mean() < 1.03 * 600  # late sales may yet come, for all it knows
    assert 0.9 * 600 < spent[5:].mean() < 1.03 * 600  # it has now seen them end
    assert latest.count("swayed") > 0.8 * len(latest)


@pytest.mark.slow
def test_the_router_spends_its_budget_where_the_large_model_is_needed(recipe, service):
    rng, routed = np.random.default_rng(0), []
    for turn in range(2_000):
        hard = rng.random() < 0.5
        verb = rng.choice(["prove", "derive"] if hard else ["spell", "translate"])
        topic = rng.choice(["theorem", "sentence", "formula", "answer"])
        request = f"Please {verb} this {topic}, number {rng.integers(1e6)}" + " now" * (turn % 5)
        route_id, model = recipe["route"](request)
        if rng.random() < 0.2:
            recipe["judged"](route_id, rng.random() < (0.15 if hard and model == "small" else 0.9))
        routed.append((hard, model == "large", recipe["PRICES"][model] * len(request)))
        if turn % 50 == 49:
            recipe["wait"](3600)
    hard, large, costs = np.transpose(routed)
    assert 0.009 < costs.mean() < 0.0103
    assert hard[-800:] @ large[-800:] > 0.85 * large[-800:].sum()
    assert service.status("router")["warnings"] == []


@pytest.mark.slow
def test_each_user_keeps_a_price_and_each_kind_of_user_gets_the_best_one(recipe, service):
    rng = np.random.default_rng(0)
    buys = {"student": {10: 0.9, 20: 0.1, 30: 0.02}, "firm": {10: 0.95, 20: 0.9, 30: 0.2}}
    best = []
    for user in range(400):
        kind = ["student", "firm"][rng.integers(2)]
        quotes = [recipe["quote"](f"u{user}", {"kind": kind}) for _ in range(1 + user % 2)]
        (quote_id, price), first_price = quotes[-1], quotes[0][1]
        assert price == first_price
        if rng.random() < buys[kind][price]:
            recipe["subscribed"](quote_id, price)
        best.append(price == {"student": 10, "firm": 20}[kind])
        if user % 40 == 39:
            recipe["wait"](DAY / 4)
    assert service.status("price")["waiting"] == 600
    assert np.mean(best[-120:]) > 0.8
