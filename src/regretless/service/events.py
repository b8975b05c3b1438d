"""The service's own log: one JSON object a line, on standard error, with no user data."""

import json
import logging
import traceback

from regretless.service.times import iso

_LOGGER = logging.getLogger("regretless")


def event(name: str, level: int = logging.INFO, **fields: object) -> None:
    _LOGGER.log(level, name, extra={"fields": fields})


def failure(name: str, error: Exception | None = None, **fields: object) -> None:
    """Log `error`, or else the exception being handled."""
    _LOGGER.error(name, exc_info=error or True, extra={"fields": fields})


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": iso(record.created), "level": record.levelname.lower()}
        line |= {"event": record.getMessage(), **getattr(record, "fields", {})}
        if record.exc_info and record.exc_info[0]:
            # An exception's message may quote a context, so only its kind and place are kept.
            line["error"] = record.exc_info[0].__name__
            frames = traceback.extract_tb(record.exc_info[2])
            line["where"] = " > ".join(f"{frame.name}:{frame.lineno}" for frame in frames)
        return json.dumps(line)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _LOGGER.setLevel(logging.INFO)
