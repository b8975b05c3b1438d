"""The client of the regretless decision service, without the learners."""

from .client.asynchronous import AsyncClient
from .client.blocking import Client
from .client.messages import Choice
from .core.errors import InputError

__all__ = ["AsyncClient", "Choice", "Client", "InputError"]
