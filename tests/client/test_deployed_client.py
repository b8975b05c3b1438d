"""The client where it really runs: in workers, and behind nginx, TLS and a slow link."""

import os
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import trustme
from postgres import free_port
from proxies import nginx, slow_link, wait_for_port
from serving import Server, eventually

import regretless as rl

pytestmark = pytest.mark.slow

PATIENT = 30
WORKERS = """
import multiprocessing, os, sys
from concurrent.futures import ProcessPoolExecutor
import regretless as rl

address, bandit, kind, method = sys.argv[1:]
client = rl.Client(address, timeout=30)

def visit(_):
    client.reward(bandit, client.decide(bandit).id, 1)

def visit_with_own_client(_):
    own = rl.Client(address, timeout=30)
    own.reward(bandit, own.decide(bandit).id, 1)

if __name__ == "__main__":
    context = multiprocessing.get_context(method)
    if kind == "pool":
        with context.Pool(2) as pool:
            pool.map(visit, range(20))
    elif kind == "executor":
        with ProcessPoolExecutor(2, context) as pool:
            list(pool.map(visit_with_own_client, range(20)))
    elif os.fork() == 0:
        list(map(visit, range(20)))
        os._exit(0)
    else:
        os.wait()
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployed")
    server = Server(str(folder / "service.db"), folder / "server.log")
    yield server
    server.kill()


@pytest.fixture(scope="module")
def proxy(server, tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("nginx"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own")
    secure, plain = free_port(), free_port()
    block = f"""
        server {{ listen 127.0.0.1:{plain}; return 301 https://127.0.0.1:{secure}$request_uri; }}
        server {{
            listen 127.0.0.1:{secure} ssl;
            ssl_certificate {folder}/own; ssl_certificate_key {folder}/own;
            location /bandits/ {{ proxy_pass {server.address}; }}
            location / {{ return 404; }}
        }}"""
    with nginx(folder, block, secure):
        address = f"https://127.0.0.1:{secure}"
        yield SimpleNamespace(address=address, secure=secure, plain=plain, ca=folder / "ca.pem")


@pytest.fixture
def bandit(server):
    name, settings = os.urandom(6).hex(), {"actions": ["a", "b"], "reward_wait_seconds": 600}
    server.client.put(f"/bandits/{name}", json=settings).raise_for_status()
    return name


def active_and_rewarded(server, bandit):
    listed = server.client.get(f"/bandits/{bandit}/decisions").json()["decisions"]
    return sum(each["state"] != "inactive" and each["reward"] == 1 for each in listed)


@pytest.mark.parametrize(
    ("kind", "method"),
    [("pool", "fork"), ("pool", "spawn"), ("executor", "forkserver"), ("bare", "fork")],
)
def test_all_that_a_worker_process_sends_arrives(server, bandit, kind, method, tmp_path):
    (script := tmp_path / "job.py").write_text(WORKERS)
    subprocess.run([sys.executable, script, server.address, bandit, kind, method], check=True)
    assert active_and_rewarded(server, bandit) == 20


@pytest.mark.parametrize(
    "options", ["-k sync --preload", "-k gthread --threads 4", "-k gevent", "-k gevent --preload"]
)
def test_django_under_gunicorn(server, proxy, bandit, options):
    port, given = free_port(), {"SERVICE": proxy.address, "SERVICE_CA": str(proxy.ca)}
    command = [sys.executable, "-m", "gunicorn", "shop_site", "-w2", f"-b127.0.0.1:{port}"]
    # Django's own connections fail if it is imported before gevent has patched the threads.
    given["SKIP_DATABASE"] = "yes" if options == "-k gevent --preload" else ""
    command += ["--no-control-socket", *options.split()]
    with subprocess.Popen(command, cwd=Path(__file__).parent, env=os.environ | given) as site:
        try:
            wait_for_port(port)
            with httpx.Client(timeout=60, trust_env=False) as web, ThreadPoolExecutor(6) as pool:
                pages = list(pool.map(web.get, [f"http://127.0.0.1:{port}/{bandit}"] * 30))
        finally:
            site.terminate()  # while the last rewards are still queued
    assert [page.json() for page in pages] == [{"is_default": False}] * 30
    assert active_and_rewarded(server, bandit) == 30


def test_a_handshake_that_outlasts_the_deadline_ends_and_is_kept(proxy, bandit):
    with (
        slow_link(proxy.secure, round_trip=0.2) as (port, connections),
        rl.Client(f"https://127.0.0.1:{port}", timeout=0.5, ca=proxy.ca) as client,
    ):
        assert client.decide(bandit).is_default
        for _ in range(3):
            time.sleep(0.3)
            eventually(lambda: not client.decide(bandit).is_default)
        assert len(connections) <= client.defaults + 1  # and one is for the activations


def test_a_mistake_in_the_set_up_is_an_error_that_names_it(server, proxy, bandit, caplog):
    for address, ca, cause in [
        (proxy.address, None, "CERTIFICATE_VERIFY_FAILED.*give its CA"),
        (f"http://127.0.0.1:{proxy.plain}", None, f"301 .*{proxy.address}"),
        (server.address.replace("http", "https"), None, "Is it https"),
        (f"http://127.0.0.1:{proxy.secure}", None, "plain HTTP request was sent to HTTPS"),
        (f"{proxy.address}/misspelt", proxy.ca, "404"),
    ]:
        client = rl.Client(address, timeout=PATIENT, ca=ca)
        client.reward(bandit, "id", 1)
        with pytest.raises(rl.InputError, match=cause):
            client.flush(PATIENT)
        with pytest.raises(rl.InputError, match=cause):
            client.decide(bandit, default="a")
        assert (client.defaults, client.rewards.queued) == (0, 1)
        client.close(0)
    assert "CERTIFICATE_VERIFY_FAILED" in caplog.text
    with pytest.raises(rl.InputError, match="Cannot read CA certificates"):
        rl.Client(proxy.address, ca="absent.pem")
    with rl.Client(
        proxy.address, None, PATIENT, ca=ssl.create_default_context(cafile=proxy.ca)
    ) as own:
        assert not own.decide(bandit).is_default


def test_a_mistake_that_shows_after_the_deadline_is_raised_by_a_later_call(proxy, bandit):
    with (
        slow_link(proxy.secure, round_trip=0.1) as (port, _),
        rl.Client(f"https://127.0.0.1:{port}", timeout=0.05) as client,
        pytest.raises(rl.InputError, match="CERTIFICATE_VERIFY_FAILED"),
    ):
        eventually(lambda: not client.decide(bandit).is_default)
