"""Backups across releases, and what a command leaves behind when it cannot finish."""

import gc
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from command import regretless
from serving import need

from regretless import InputError
from regretless.service.store import backup
from regretless.service.store.database import FORMAT, Database, open_database

FROZEN = sorted((Path(__file__).parent.parent / "frozen").glob("database-*.zip"))
COMMAND = [sys.executable, "-m", "regretless"]


def thawed(frozen, folder):
    with zipfile.ZipFile(frozen) as archive:
        return Path(archive.extract("service.db", folder))


def contents(url):
    with closing(Database(str(url))) as database, database.reading() as connection:
        (stored := sa.MetaData()).reflect(connection)
        return {
            name: connection.execute(table.select().order_by(*table.primary_key)).all()
            for name, table in stored.tables.items()
            if name != "regretless_lease"
        }


@pytest.mark.parametrize("frozen", FROZEN, ids=lambda path: path.stem)
@pytest.mark.slow
def test_each_released_format_is_backed_up_upgraded_and_restored_whole(
    frozen, url, start, tmp_path
):
    original, before, after = thawed(frozen, tmp_path / "old"), tmp_path / "1.db", tmp_path / "2.db"
    as_released = contents(original)
    count = "121 decisions" if frozen.stem < "database-3" else "161 decisions"
    assert count in regretless("restore", original, "--db", url).out
    assert count in regretless("backup", "--db", url, "--out", before).out
    assert contents(original) == contents(url) == contents(before) == as_released

    upgraded = start(url)
    assert regretless("backup", "--db", url, "--out", after).status == 0
    for copy, used_before in [(before, False), (before, True), (after, False)]:
        target = str(tmp_path / f"from-{copy.stem}-{used_before}.db")
        if used_before:
            open_database(target, create=True).close()
        assert regretless("restore", copy, "--db", target).status == 0
        restored = start(target)
        assert restored.status() == upgraded.status()
        assert restored.stored("waiting") == upgraded.stored("waiting")
        assert restored.reward("waiting", 1) == "accepted"
    assert contents(before) == as_released


def test_only_serving_changes_a_database_of_an_earlier_format(service, tmp_path, request):
    gc.disable()  # which would close a forgotten connection, and hide it
    request.addfinalizer(gc.enable)
    old = thawed(FROZEN[0], tmp_path / "old")
    content = old.read_bytes()
    assert regretless("backup", "--db", old, "--out", tmp_path / "copy.db").status == 0
    for command, cause in [
        (["versions", "shop"], "earlier release"),
        (["versions", "shop", "--pin", 1], "earlier release"),
        (["export", "shop", "--out", tmp_path / "log.csv"], "earlier release"),
        (["restore", service.database.url], "already has bandits"),
    ]:
        assert cause in regretless(*command, "--db", old).err
    assert (old.read_bytes(), list(old.parent.iterdir())) == (content, [old])

    with closing(Database(str(tmp_path / "empty.db"), create=True)) as empty:
        empty.upgrade(FORMAT - 1)
        assert (
            "another release" in regretless("restore", service.database.url, "--db", empty.url).err
        )
        assert empty.stored_format() == FORMAT - 1


@pytest.mark.slow
def test_a_backup_restores_from_a_read_only_volume(tmp_path):
    copy, command = thawed(FROZEN[-1], tmp_path / "a volume?"), COMMAND
    if os.geteuid() == 0:
        drop = need(shutil.which("setpriv"), "setpriv")
        command = [drop, "--bounding-set=-dac_override", "--inh-caps=-dac_override", *command]
    copy.chmod(0o444)
    copy.parent.chmod(0o555)
    subprocess.run([*command, "restore", copy, "--db", tmp_path / "new.db"], check=True)
    copy.parent.chmod(0o755)
    assert contents(tmp_path / "new.db") == contents(copy)


def test_sigterm_leaves_no_partial_copy(tmp_path, monkeypatch):
    source, append = thawed(FROZEN[-1], tmp_path / "old"), backup.append

    def interrupted(*arguments):
        append(*arguments)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(backup, "append", interrupted)
    assert regretless("backup", "--db", source, "--out", tmp_path / "copy.db").status == 143
    assert list(tmp_path.iterdir()) == [source.parent]


@pytest.mark.slow
@pytest.mark.parametrize("out", ["copy.db", "decided.parquet", "decided.csv"])
def test_no_room_gives_one_line_and_leaves_nothing(out, tmp_path):
    source, rows = thawed(FROZEN[-1], tmp_path), tmp_path / "rows.csv"
    rows.write_text("x\n" + "".join(f"{n**0.5}\n" for n in range(30_000)))
    arguments = ["decide", "model.rgl", rows, "--actions", "a,b"]
    arguments = ["backup", "--db", source] if out.endswith(".db") else arguments
    limited = [need(shutil.which("prlimit"), "prlimit"), "--fsize=150000", *COMMAND]
    (folder := tmp_path / "full").mkdir()
    ran = subprocess.run(
        [*limited, *arguments, "--out", out], cwd=folder, capture_output=True, text=True
    )
    assert (ran.returncode, ran.stderr.count("\n"), out in ran.stderr) == (1, 1, True), ran.stderr
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("library", "name", "version"),
    [(sqlite3, "sqlite_version", "3.31.1"), (sa, "__version__", "2.0.0")],
)
def test_a_library_that_is_too_old_is_refused_at_the_start(
    library, name, version, sqlite_url, monkeypatch
):
    monkeypatch.setattr(library, name, version)
    with pytest.raises(InputError, match=f"or later, and Python here has {version}"):
        open_database(sqlite_url, create=True)
