"""Requests to the service, which are all safe to repeat."""

import math
import random
import threading
import time
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote

import httpx

from .endpoint import Endpoint

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0
_KEPT = httpx.Limits(keepalive_expiry=300)  # since a handshake may take longer than the deadline


class Connections:
    """Each request has a transport to itself: httpx's own pool is slow to share among threads."""

    def __init__(self, endpoint: Endpoint, most: int, attempt_seconds: float) -> None:
        self._attempt_seconds = attempt_seconds  # past this, a connection is given up
        self.endpoint, self._slots = endpoint, threading.Semaphore(most)
        self._idle, self._closed = [self._transport()], threading.Event()

    def post(self, bandit: str, path: str, body: bytes, deadline: float = math.inf) -> Any:
        """The service's reply, or None. Raises InputError if the service refuses the request.

        It tries again until the deadline, but lets an attempt end, so as to keep its connection.
        """
        endpoint, pause = self.endpoint, _FIRST_PAUSE
        url = f"{endpoint.url}/bandits/{quote(bandit, safe='')}/{path}"
        while (left := deadline - time.monotonic()) > 0 and not self._closed.is_set():
            if not self._slots.acquire(timeout=min(left, self._attempt_seconds)):
                continue
            try:
                if (reply := endpoint.read(*self._attempt(url, body))) is not None:
                    return reply
            except (httpx.HTTPError, OSError) as error:
                endpoint.failed(error)
            finally:
                self._slots.release()
            if endpoint.is_mistaken and deadline < math.inf:
                break
            endpoint.warn("A request failed, and will be sent again. %s", endpoint.trouble)
            self._closed.wait(pause * random.uniform(0.5, 1))  # so that clients fall out of step
            pause = min(2 * pause, _LONGEST_PAUSE)
        return None

    def close(self) -> None:
        self._closed.set()
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _transport(self) -> httpx.HTTPTransport:
        return httpx.HTTPTransport(verify=self.endpoint.tls, limits=_KEPT)

    def _attempt(self, url: str, body: bytes) -> tuple[httpx.Response, bytes]:
        limits = {"timeout": httpx.Timeout(self._attempt_seconds).as_dict()}
        headers, started, content = self.endpoint.headers, time.monotonic(), b""
        request = httpx.Request("POST", url, headers=headers, content=body, extensions=limits)
        try:
            transport = self._idle.pop()
        except IndexError:
            transport = self._transport()
        try:
            with closing(transport.handle_request(request)) as response:
                for part in response.iter_bytes():
                    content += part
                    if time.monotonic() - started > self._attempt_seconds:
                        raise TimeoutError("the reply did not end")
            return response, content
        finally:
            self._idle.append(transport)
            if self._closed.is_set():
                self.close()
