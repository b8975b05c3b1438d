"""`regretless serve` with Granian in Uvicorn's place, for serving.py."""

from types import SimpleNamespace

import uvicorn
from granian.server.embed.asyncio import Server

from regretless.cli.main import main


class Granian:
    """As much of `uvicorn.Server` as the service uses."""

    server_state = SimpleNamespace(connections=set())

    def __init__(self, config):
        self.app = config.app

    async def serve(self, listeners):
        with listeners[0] as listener:
            host, port = listener.getsockname()
        self.server = Server(self.app, host, port, interface="asginl", websockets=False)
        await self.server.serve()

    def handle_exit(self, *_):
        self.server.stop()


if __name__ == "__main__":
    uvicorn.Server = Granian
    main()
