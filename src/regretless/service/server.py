"""Starting and stopping the service: the HTTP server here, and the learner in a child process."""

import asyncio
import logging
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import uvicorn
from threadpoolctl import threadpool_limits

from regretless import warming
from regretless.core.errors import InputError
from regretless.service import events, visitors
from regretless.service.config_file import read_config
from regretless.service.engine import Engine
from regretless.service.http.access import Access
from regretless.service.http.app import App
from regretless.service.http.connections import HttpConnection, close_overdue
from regretless.service.learning.worker import collect_seldom
from regretless.service.store.configuring import configure_all
from regretless.service.store.database import Database, open_database

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def serve(
    url: str, host: str, port: int, *, demo: bool, config_file: Path | None, idle_seconds: int
) -> None:
    """Run until SIGTERM or Ctrl-C, then answer what has arrived and stop."""
    access = Access.from_environment(host)
    changes = read_config(config_file) if config_file else {}
    listener = _bind(host, port)
    database = open_database(url, create=True)
    events.log_as_json()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    events.event("starting", database=str(database))
    threadpool_limits(1)
    if changes:
        configure_all(database, changes)
        events.event("configured", bandits=list(changes))
    warming.serving()  # so that no request waits for a kernel
    engine = Engine(database)
    config = uvicorn.Config(
        App(engine, access),
        interface="asgi3",
        http=HttpConnection,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=idle_seconds,
        timeout_graceful_shutdown=15,
    )
    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(_run(uvicorn.Server(config), listener, engine, demo))


async def _run(server: uvicorn.Server, listener: socket.socket, engine: Engine, demo: bool) -> None:
    jobs: list[Any] = [engine.keep_fresh(), engine.keep_unblocked(), _keep_learner(engine.database)]
    jobs.append(close_overdue(server.server_state.connections))
    # Prices need it, and it is too slow to import at the start or within a request.
    jobs.append(asyncio.to_thread(import_module, "scipy.optimize"))
    tasks = [asyncio.create_task(job) for job in jobs + ([visitors.feed(engine)] if demo else [])]
    for stop in (signal.SIGINT, signal.SIGTERM):  # Uvicorn raises the signal again once it is done
        signal.signal(stop, server.handle_exit)
    collect_seldom()
    listener.listen(2048)
    host, port = listener.getsockname()[:2]
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    events.event("serving", address=address)
    print(f"Dashboard: {address}/{f'dashboard/{visitors.NAME}' if demo else ''}", flush=True)
    await server.serve([listener])
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await engine.batcher.close()
    engine.database.close()
    events.event("stopped")


def _bind(host: str, port: int) -> socket.socket:
    """Bound at once so that a busy port fails early, and listening only when all is ready."""
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(f"Cannot listen on {host} port {port}: {error.strerror}.") from None
    return listener


async def _keep_learner(database: Database) -> None:
    while True:
        try:
            status: object = await _run_learner(database)
        except OSError as error:  # such as no memory to start it in
            status = error.strerror
        events.event("learner ended; restarting it", logging.ERROR, status=status)
        await asyncio.sleep(1)


async def _run_learner(database: Database) -> int:
    # Not uvloop's subprocesses: they run Python in a fork of this process, which has threads.
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", "regretless.service.learning.worker"],
        bufsize=0,
        stdin=subprocess.PIPE,
        env={**_ONE_THREAD, **os.environ, "PYTHONIOENCODING": "utf-8"},
        start_new_session=True,  # Ctrl-C is for the server, which then stops the child
    )
    assert child.stdin is not None
    try:
        # The URL goes by a pipe because it may hold a password, which arguments would show to all.
        child.stdin.write(f"{database.url}\n".encode())
        while (status := child.poll()) is None:
            await asyncio.sleep(0.1)
        return status
    finally:
        child.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(child.wait, 5)
        child.kill()
