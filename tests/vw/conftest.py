import pytest

import regretless as rl
from regretless.logs.rows import joined


@pytest.fixture
def read(tmp_path):
    """A log from some text, and all its rows."""

    def read(text, format="vw", **options):
        (tmp_path / "log").write_text(text, "utf-8")
        log = rl.read_log(tmp_path / "log", format=format, **options)
        return log, joined(list(log.chunks()))

    return read
