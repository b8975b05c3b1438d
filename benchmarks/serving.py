"""The service under wrk, beside the server in serving_peer.py, in one run. It needs Linux.

python benchmarks/serving.py pendigits.parquet [--postgres] [--granian] [--loads arrays --soak N]
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

import httpx
import numpy as np

import regretless as rl
from regretless.tables import read_table

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from postgres import Postgres, free_port

REWARDED = 0.1  # the share of decisions
WAIT_SECONDS = 2
LOADS = {  # the items in a request, and the positions in each
    "single": (1, 0),
    "arrays": (100, 0),
    "rankings": (1, 3),
    "arrays of rankings": (100, 3),
}
PEER = "FastAPI, VW and SQLite"
HERE = Path(__file__).parent
UVICORN, GRANIAN = ["-m", "regretless"], [str(HERE / "serving_granian.py")]

# Rewards follow the decisions, singly or in arrays as those do. A ranking's goes to its top.
SCRIPT = """
local requests, owed, turn, array, ranked = {}, {}, 0, %d, %s
local path, json = "/bandits/bench/", {["Content-Type"] = "application/json"}
decided = 0
function setup(thread) worker = thread end
function init()
  for body in io.lines("%s") do
    table.insert(requests, wrk.format("POST", path .. "decisions", json, body))
  end
end
function request()
  if array == 1 and #owed > 0 then
    local id, fields = unpack(table.remove(owed))
    return wrk.format("POST", path .. "decisions/" .. id .. "/reward", json, "{" .. fields .. "}")
  elseif #owed >= array then
    local items = {}
    for at, each in ipairs(owed) do items[at] = '{"id":"' .. each[1] .. '",' .. each[2] .. "}" end
    owed = {}
    return wrk.format("POST", path .. "rewards", json, "[" .. table.concat(items, ",") .. "]")
  end
  turn = turn %% #requests + 1
  return requests[turn]
end
function response(status, headers, body)
  for id, top in body:gmatch('"id":"(%%x+)",("action":[^,]+)') do
    decided = decided + 1
    if math.random() < %f then
      table.insert(owed, {id, ranked and '"value":1,' .. top or '"value":1'})
    end
  end
end
function done(summary, latency)
  local e = summary.errors
  print(string.format("RESULT %%f %%f %%d", worker:get("decided") / summary.duration * 1e6,
    latency:percentile(99) / 1000, e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@contextmanager
def running(command: list[str], **env: str) -> Iterator[tuple[str, int]]:
    port = free_port()
    address, quiet = f"http://127.0.0.1:{port}", subprocess.DEVNULL
    command = [sys.executable, *command, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | env, stdout=quiet, stderr=quiet) as server:
        try:
            for _ in range(1200):
                with suppress(httpx.ConnectError):
                    httpx.get(f"{address}/health", trust_env=False)
                    break
                time.sleep(0.1)
            yield address, server.pid
        finally:
            server.terminate()


def load_script(folder: str, contexts: list[dict[str, float]], array: int, count: int = 0) -> Path:
    bodies, script = (Path(folder, f"load-{array}-{count}.{kind}") for kind in ("json", "lua"))
    items = [{"context": context} | ({"count": count} if count else {}) for context in contexts]
    parts = [items[at : at + array] for at in range(0, len(items) - array + 1, array)]
    bodies.write_text("".join(json.dumps(p if array > 1 else p[0]) + "\n" for p in parts))
    script.write_text(SCRIPT % (array, json.dumps(count > 0), bodies, REWARDED))
    return script


class Result(NamedTuple):
    rate: float  # decisions a second
    p99: float  # of latency, in milliseconds
    server: float  # microseconds of its processor time for each decision
    learner: float


def with_children(server: int) -> list[int]:
    return [server, *map(int, Path(f"/proc/{server}/task/{server}/children").read_text().split())]


def processor_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def load(address: str, server: int, script: Path, seconds: int) -> Result:
    command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "--timeout=10s", "-s", str(script)]
    before = {process: processor_seconds(process) for process in with_children(server)}
    output = subprocess.check_output([*command, address], text=True)
    spent = [processor_seconds(process) - earlier for process, earlier in before.items()]
    rate, p99, errors = map(float, output.split("RESULT")[1].split())
    if errors:
        raise SystemExit(f"{errors:.0f} requests failed")
    return Result(rate, p99, *(1e6 * each / rate / seconds for each in (spent[0], sum(spent[1:]))))


def megabytes(server: int) -> str:
    texts = (Path(f"/proc/{process}/status").read_text() for process in with_children(server))
    sizes = [int(re.findall(r"VmRSS:\s+(\d+)", text)[0]) // 1024 for text in texts]
    return f"server {sizes[0]} MB, learner {sizes[1]} MB"


def ours(command: list[str], model: Path, script: Path, seconds: int, soak: int) -> Result:
    with running(command) as (address, server):
        bandit = httpx.Client(base_url=f"{address}/bandits", trust_env=False, timeout=60)
        settings = {"model": str(model), "reward_wait_seconds": WAIT_SECONDS}
        bandit.put("bench", json=settings).raise_for_status()
        load(address, server, script, 5)
        result = load(address, server, script, seconds)
        rate = result.rate
        while True:
            status = bandit.get("bench").json()
            # The status allows for the time until a version is due, so count what is unlearned too.
            unlearned = (status["decisions"] - status["learned"]) / rate - WAIT_SECONDS
            print(
                f"    {status['decisions']:>9,} decisions, {status['learned']:>9,} learned, "
                f"{max(status['seconds_behind'], unlearned):.1f} s behind, {rate:,.0f} a second, "
                f"version {status['model_version']}; {megabytes(server)}",
                flush=True,
            )
            if status["decisions"] >= soak:
                return result
            rate = load(address, server, script, seconds).rate


def beside_large_requests(url: str) -> None:
    """One bandit's latency, alone and while eight connections send another 10,000 actions each."""
    large, stop = json.dumps({"actions": {f"a{n}": {"size": n} for n in range(10_000)}}), Event()

    def flood(address: str) -> None:
        with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
            while not stop.is_set():
                refused = client.post("/bandits/large/decisions", content=large).status_code == 429
                stop.wait(refused)

    def latencies(client: httpx.Client) -> str:
        times = []
        for _ in range(300):
            times.append(client.post("/bandits/small/decisions").elapsed.total_seconds() * 1000)
            time.sleep(0.02)
        return f"median {np.median(times):.1f} ms, p99 {np.quantile(times, 0.99):.0f} ms"

    with running([*UVICORN, "serve", "--db", url]) as (address, _):
        client = httpx.Client(base_url=address, trust_env=False, timeout=60)
        for name in ("small", "large"):
            client.put(f"/bandits/{name}", json={"actions": ["a", "b"]}).raise_for_status()
        print(f"A small request, alone: {latencies(client)}")
        with ThreadPoolExecutor(8) as pool:
            floods = [pool.submit(flood, address) for _ in range(8)]
            print(f"Beside large requests:  {latencies(client)}")
            stop.set()
        for each in floods:
            each.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a labelled table whose other columns are numbers")
    parser.add_argument("--label", default="label")
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--postgres", action="store_true", help="also on a PostgreSQL of its own")
    parser.add_argument("--granian", action="store_true", help="also with it in Uvicorn's place")
    parser.add_argument("--soak", type=int, default=0, help="go on until so many decisions")
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=list(LOADS))
    args = parser.parse_args()

    frame = read_table(args.table, text=[args.label])
    contexts, labels = frame.drop(args.label).to_dicts(), frame[args.label].to_list()
    bandit = rl.Bandit(sorted(set(labels)), seed=0)
    for context, label in zip(contexts, labels, strict=True):
        decision = bandit.decide(context)
        bandit.learn(decision, decision.action == label)

    with tempfile.TemporaryDirectory() as name:
        bandit.save(model := Path(name, "model.rgl"))
        scripts = {title: load_script(name, contexts, *shape) for title, shape in LOADS.items()}

        peer = ["-m", "uvicorn", "serving_peer:app", "--no-access-log", "--app-dir", str(HERE)]
        given = {"PEER_DB": f"{name}/peer.db", "PEER_ACTIONS": json.dumps(bandit.actions)}
        with running(peer, **given) as server:
            load(*server, scripts["single"], 2)
            results = {PEER: load(*server, scripts["single"], args.seconds)}

        def measure(setting: str, shape: str, url: str, program: list[str] = UVICORN) -> None:
            print(title := f"{setting}, {shape}", flush=True)
            command = [*program, "serve", "--db", url]
            results[title] = ours(command, model, scripts[shape], args.seconds, args.soak)

        for shape in args.loads:
            measure("SQLite", shape, f"{name}/{shape}.db")
        if args.granian:
            measure("Granian and SQLite", "single", f"{name}/granian.db", GRANIAN)
        if args.postgres:
            cluster = Postgres(synced=True)
            try:
                for shape in args.loads:
                    measure("PostgreSQL", shape, cluster.new_database())
                    cluster.drop_databases()  # or vacuuming it would slow the next
            finally:
                cluster.remove()
        beside_large_requests(f"{name}/fair.db")
    for title, (rate, p99, server, learner) in results.items():
        print(
            f"{title:31} {rate:7,.0f} a second  {rate / results[PEER].rate:4.1f} ×  "
            f"p99 {p99:5.1f} ms  server {server:4.0f} µs  {results[PEER].server / server:4.1f} ×  "
            f"learner {learner:3.0f} µs"
        )


if __name__ == "__main__":
    main()
