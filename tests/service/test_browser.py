"""The dashboard in Chromium, on a real server."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from browser import OFF_SCREEN, chromium
from playwright.sync_api import expect
from serving import eventually

from regretless.service.http.access import ADMIN_KEY, DECIDE_KEY

KEY, ADMIN = "decide-" * 3, "admin-" * 3
MARKUP = "<img src=x onerror=document.title='hit'>"
LONG = [f"{number:02}_{'free_shipping_' * 5}now" for number in range(39)]

expect.set_options(timeout=60_000)


def opened(browser, address, **options):
    """The page, and a list of all that it asks for and of its errors."""
    page, asked = browser.new_page(**options), []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: asked.append(f"error: {error}"))
    page.goto(address)
    return page, asked


def update(page):
    page.evaluate("refresh()")


@pytest.mark.slow
def test_the_page_updates_in_place_fits_a_phone_and_outlives_its_server(launch, postgres):
    url = postgres.new_database()
    server = launch(url)
    settings = {"actions": [MARKUP, *LONG], "baseline": MARKUP, "reward_wait_seconds": 0.01}
    server.client.put("/bandits/shop", json=settings)
    requests = [{"context": {MARKUP: MARKUP}, "unit": f"{'u' * 70}{n}"} for n in range(120)]
    server.client.post("/bandits/shop/decisions", json=requests)
    eventually(lambda: server.status()["findings"] and server.status()["rule"])
    with chromium() as browser:
        page, asked = opened(browser, f"{server.address}/dashboard/shop")
        assert MARKUP in page.inner_text("#earnings")
        assert page.locator("img").count() == 0
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(OFF_SCREEN) == []

        row = page.locator("#decisions details").first
        row.locator("summary").click()
        page.fill("#find", "half typed")
        top = "document.querySelector('#find').getBoundingClientRect().top"
        before = page.evaluate(top)
        server.client.post("/bandits/shop/decisions", json={"id": "fresh"})
        expect(page.locator(".counts b").first).to_have_text("121")  # with no reload, and unasked
        assert page.evaluate("document.activeElement.value") == "half typed"
        assert page.evaluate(top) == pytest.approx(before, abs=2)
        assert page.locator("#decisions details[open]").count() == 1
        assert page.locator("#decision-fresh").count() == 0  # the list stands still meanwhile
        row.locator("summary").click()
        update(page)
        expect(page.locator("#decision-fresh")).to_be_visible()

        server.kill()
        update(page)
        assert "does not answer" in page.inner_text("#stale")
        again = launch(url, port=server.address.rpartition(":")[2])
        again.client.post("/bandits/shop/decisions", json={"id": "later"})
        update(page)
        expect(page.locator("#decision-later")).to_be_visible()
        expect(page.locator("#stale")).to_be_hidden()

        page.fill("#find", "fresh")
        page.press("#find", "Enter")
        expect(page.locator("#decisions details")).to_have_count(1)
        page.set_viewport_size({"width": 390, "height": 800})
        page.click("text=All bandits")
        assert "No reward has ever arrived" in page.inner_text("#bandit-shop")
        assert page.evaluate(OFF_SCREEN) == []
        assert [each for each in asked if not each.startswith(server.address)] == []


@pytest.mark.parametrize("keys", [{}, {DECIDE_KEY: KEY, ADMIN_KEY: ADMIN}], ids=["open", "keys"])
@pytest.mark.slow
def test_buttons_ask_first_and_another_site_cannot_press_them(
    launch, service, sqlite_url, foreign_site, keys
):
    service.create(baseline="a", warm_up=0, holdout=0.5, reward_range=[0, 1])
    for _ in range(2):
        service.traffic([{}] * 100, lambda _, action: action == "b")
    service.ok("POST", "shop/pin", {"version": 3})
    while not service.status()["fell_back"]:
        service.traffic([{}] * 200, lambda _, action: action == "a")
    server = launch(sqlite_url, env=keys)
    server.client.headers["Authorization"] = f"Bearer {ADMIN}"
    with chromium() as browser:
        login = {"username": "anyone", "password": ADMIN}
        page, _ = opened(browser, f"{server.address}/dashboard/shop", http_credentials=login)
        other = browser.new_page(http_credentials=login)
        other.goto(f"{server.address}/dashboard/shop")  # so that it holds the key
        other.goto(foreign_site)
        resume = f"{server.address}/bandits/shop/resume"
        other.evaluate(
            "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'})", resume
        )
        other.set_content(f'<iframe src="{server.address}/dashboard/shop"></iframe>')
        assert other.frames[1].locator("button").count() == 0
        other.set_content(f'<form method="post" action="{resume}"><button>Win</button></form>')
        other.click("button")
        expect(other.locator("body")).to_contain_text("another origin")
        assert server.status()["state"] == "fallen back"

        page.once("dialog", lambda dialog: dialog.dismiss())
        page.click("button:text-is('Resume')")
        update(page)
        assert server.status()["state"] == "fallen back"
        page.on("dialog", lambda dialog: dialog.accept())
        page.click("button:text-is('Resume')")
        expect(page.locator("#changes")).to_contain_text("Resumed")
        page.click("button:text-is('Unpin')")
        expect(page.locator("#changes")).to_contain_text("Unpinned")
        page.evaluate("document.querySelector('#older')?.setAttribute('open', '')")
        page.click("#version-2 button:text-is('Pin')")
        expect(page.locator("#version-2")).to_contain_text("(pinned)")
        page.click("#version-2 button:text-is('Roll back')")
        expect(page.locator("#versions")).to_contain_text("rollback to 2")
        assert (server.status()["fell_back"], server.status()["pinned"]) == (None, False)


@pytest.fixture
def foreign_site(tmp_path):
    (folder := tmp_path / "site").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}/"
        site.shutdown()
