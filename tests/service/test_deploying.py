"""The manual's page on deploying: its file of settings, its probes and its nginx."""

import re
import socket
import ssl
from pathlib import Path

import httpx
import pytest
import trustme
from command import regretless
from postgres import free_port
from proxies import nginx

import regretless as rl
from regretless.service.config_file import read_config
from regretless.service.errors import UnavailableError
from regretless.service.http.access import ADMIN_KEY, DECIDE_KEY, READ_KEY, Role
from regretless.service.store.configuring import configure_all

PAGE = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text("utf-8")
KEYS = {DECIDE_KEY: "d" * 16, ADMIN_KEY: "a" * 16, READ_KEY: "r" * 16}


def sample(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def apply(service, path, text):
    path.write_text(text, "utf-8-sig")
    configure_all(service.database, read_config(path))
    service.wait(0)


def test_a_file_sets_what_it_names_resets_the_rest_and_keeps_what_was_learned(service, tmp_path):
    (folder := tmp_path / "in git").mkdir()
    rl.Bandit(["a", "b"], margin=20).save(folder / "start.rgl")
    text = '[shop]\nmodel = "start.rgl"\nreward_wait_seconds = 10\ndefault_reward = "none"\n'
    other = service.create("other", warm_up=7)["settings"]
    apply(service, folder / "bandits.toml", text)
    settings = service.status()["settings"]
    assert (settings["actions"], settings["margin"], settings["default_reward"]) == (
        ["a", "b"],
        20,
        None,
    )

    service.traffic([{}] * 5, lambda *_: 1)
    service.ok("PUT", "shop", {"warm_up": 3, "baseline": "a", "sticky_seconds": 60})
    apply(service, folder / "bandits.toml", text)
    assert (service.status()["settings"], service.status()["learned"]) == (settings, 5)
    assert service.status("other")["settings"] == other
    changes = service.ok("GET", "shop/changes")
    apply(service, folder / "bandits.toml", text)
    assert service.ok("GET", "shop/changes") == changes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'actions = ["a"]', "under a bandit's name"),
        (b"[shop]\nwarmup = 3", "unknown field `warmup`"),
        (b"[shop]\nholdout = nan", "holdout"),
        (b"[shop]\nholdout = ", "line 2"),
        ("[shop]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_file_is_named_before_the_database_is_touched(content, cause, tmp_path):
    (path := tmp_path / "bandits.toml").write_bytes(content + b"\n")
    ran = regretless("serve", "--config", path, "--db", tmp_path / "service.db", "--port", 0)
    assert (ran.status, cause in ran.err, "bandits.toml" in ran.err) == (2, True, True), ran.err
    assert list(tmp_path.iterdir()) == [path]


def test_it_is_live_while_the_database_is_down(service):
    service.engine._note(UnavailableError("down"))
    assert [service.request("GET", path).status_code for path in ("/live", "/health")] == [200, 503]


def test_the_reading_key_changes_nothing(start, sqlite_url):
    service = start(sqlite_url, keys={Role.READER: "read", Role.ADMIN: "admin"})
    service.request("PUT", "/bandits/shop", {"actions": ["a"]}, headers=bearer("admin"))
    for path in ("/metrics", "/bandits/shop", "/dashboard/shop"):
        assert service.request("GET", path, headers=bearer("read")).status_code == 200
    for method, path in [("PUT", ""), ("DELETE", ""), ("POST", "/pin"), ("POST", "/decisions")]:
        reply = service.request(method, f"/bandits/shop{path}", {}, headers=bearer("read"))
        assert (reply.status_code, reply.json()["error"]) == (403, "This key can only read.")


@pytest.mark.slow
def test_the_page_s_settings_and_nginx(launch, sqlite_url, tmp_path):
    (tmp_path / "bandits.toml").write_text(sample("toml"))
    options = ["--config", tmp_path / "bandits.toml", "--idle-timeout", "1"]
    server, authority = launch(sqlite_url, *options, env=KEYS), trustme.CA()
    pem, port, bare = tmp_path / "bandits.pem", free_port(), free_port()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trust := ssl.create_default_context())
    block = sample("nginx").replace("/etc/ssl", str(tmp_path)).replace("443", f"127.0.0.1:{port}")
    block = block.replace("127.0.0.1:8000", server.address.removeprefix("http://"))
    block += f"""server {{
        listen 127.0.0.1:{bare}; client_max_body_size 0;
        location / {{ proxy_pass {server.address}; }}
    }}"""
    site, admin = f"https://127.0.0.1:{port}", bearer(KEYS[ADMIN_KEY])
    with (
        nginx(tmp_path, block, port),
        httpx.Client(
            base_url=f"{site}/regretless", verify=trust, trust_env=False, timeout=60
        ) as web,
    ):
        with rl.Client(f"{site}/regretless", KEYS[DECIDE_KEY], 30, ca=trust) as client:
            assert client.decide("shop", unit="ab//c").probability
        assert web.delete("/bandits/shop/units?unit=ab//c", headers=admin).json()["decisions"] == 1
        assert web.get("/metrics", headers=bearer(KEYS[READ_KEY])).is_success
        browser = {"auth": ("", KEYS[ADMIN_KEY]), "headers": {"origin": site}}
        assert web.post("/bandits/shop/pin", **browser).is_success
        for root in ("", f"http://127.0.0.1:{bare}"):
            upload = {"url": f"{root}/bandits/shop/model", "content": bytes(30_000_000)}
            assert web.put(**upload, headers=bearer("wrong")).status_code == 401
            assert (
                web.post(
                    f"{root}/bandits/shop/decisions", content=upload["content"], headers=admin
                ).status_code
                == 413
            )

    with socket.create_connection(("127.0.0.1", httpx.URL(server.address).port), 30) as idle:
        idle.sendall(b"GET /live HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert idle.makefile("rb").read().startswith(b"HTTP/1.1 200")  # read until it is closed
