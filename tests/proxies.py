"""What stands between an application and the service: nginx, and a slow link. All on loopback."""

import asyncio
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

from serving import eventually, need


def wait_for_port(port):
    def is_open():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(is_open)


@contextmanager
def nginx(folder, http_block, port):
    program = need(shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"), "nginx")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {scratch}\n{http_block} }}"
    )
    command = [program, "-e", folder / "nginx.log", "-c", folder / "nginx.conf"]
    subprocess.run([*command, "-t", "-q"], check=True)
    with subprocess.Popen(command) as process:
        try:
            wait_for_port(port)
            yield
        finally:
            process.kill()


@contextmanager
def slow_link(port, round_trip):
    """Yields its own port, and a list with an entry for each connection made."""
    loop, connections = asyncio.new_event_loop(), []

    async def carry(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65_536):
                await asyncio.sleep(round_trip / 2)
                writer.write(data)
        writer.close()

    async def connect(reader, writer):
        connections.append(asyncio.current_task())
        await asyncio.sleep(round_trip)  # TCP's own handshake
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    server = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield server.sockets[0].getsockname()[1], connections
    finally:
        eventually(lambda: all(each.done() for each in connections))
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
