"""Finding a table's files, and knowing them for what they are."""

import gzip
import os
import zipfile
from datetime import UTC, date, datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regretless import InputError
from regretless.tables import open_table, read_table, scan_table

CITIES = "city,n\nZürich,1\nKöln,2\n"
EXPECTED = {"city": ["Zürich", "Köln"], "n": [1, 2]}


@pytest.fixture
def part(tmp_path):
    def save(name, *values):
        pl.DataFrame({"x": values}).write_parquet(tmp_path / name, mkdir=True)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/00000000000000000001.json", "Delta Lake"),
        ("metadata/v2.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_format_is_refused_by_name(marker, name, tmp_path, part, saved, read, refusal):
    old = part("t/data/day=1/old.parquet", 1)
    saved("{}", f"t/{marker}")
    for source in ["t", "t/data", "t/data/day=1", "t/**/*.parquet", "."]:
        assert name in refusal(tmp_path / source)
    assert read(old) == {"x": [1]}


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["1.1", "1.10", "10%25"], ["1.1", "1.10", "10%"]),
        (["01", "1"], ["01", "1"]),
        (["NA", "a%2Fb"], ["NA", "a/b"]),
        (["1", "2", "__HIVE_DEFAULT_PARTITION__"], [1, 2, None]),
        (["0.5", "1.0"], [0.5, 1.0]),
        (["False", "True"], [False, True]),
        (["2024-01-31"], [date(2024, 1, 31)]),
    ],
)
def test_partitions_keep_their_meaning(written, values, tmp_path, part, read):
    for text in written:
        part(f"key={text}/0.parquet", 1)
    assert read(tmp_path)["key"] == values
    assert read(tmp_path, text=["key"])["key"] == [v if v is None else str(v) for v in values]


def test_each_committed_row_is_read_once(tmp_path, part, read, refusal):
    part("_logs/day=1/a.parquet", 1)
    part("_logs/day=1/b", 2)
    part("_logs/day=1/c.parquet.gzip", 3)
    part("_logs/_temporary/0/day=1/a.parquet", 1)
    part("_logs/day=1/.a.parquet.crc", 1)
    part("elsewhere/d.parquet", 4)
    logs = tmp_path / "_logs"
    (logs / "day=2").symlink_to(tmp_path / "elsewhere")
    (logs / "alias").symlink_to(logs / "day=1")
    (logs / "day=1" / "loop").symlink_to(logs)
    assert read(logs) == read(logs / "day=*") == {"x": [1, 2, 3, 4], "day": [1, 1, 1, 2]}
    assert read(logs / "**" / "*.parquet")["x"] == [1, 4]
    assert read(logs / "day=1" / "b") == {"x": [2]}
    (logs / "day=3").symlink_to(tmp_path / "unmounted")
    assert "leads nowhere" in refusal(logs)


def test_a_fixed_offset_is_read(tmp_path, read):
    moment = datetime(2024, 1, 2, 3, tzinfo=UTC)
    table = pa.table({"n": [1], "at": pa.array([moment], pa.timestamp("ns", "+05:30"))})
    pq.write_table(table, tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet") == read(table) == {"n": [1], "at": [moment]}


def test_a_zipped_table_is_read(tmp_path, read, refusal):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ["data/t.csv", "__MACOSX/data/._t.csv", "README.md"]:
            archive.writestr(name, CITIES)
    assert read(path) == EXPECTED
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", CITIES)
    assert "'other.csv'; unzip it" in refusal(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.dta", b"<stata_dta>", "a Stata file"),
        ("t.sav", b"$FL2", "an SPSS file"),
        ("t.tar.gz", gzip.compress(b"t.csv\0", mtime=0), "an archive"),
        ("t.csv", "\n<!DOCTYPE html>\n<html>", "a web page"),
        ("t.xlsx", "<html lang='en'>", "a web page"),
        ("t.zip", b"PK\x03\x04", "cut short"),
    ],
)
def test_other_formats_are_named(name, content, cause, saved, refusal):
    assert cause in refusal(saved(content, name))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_another_encoding_is_read_once_named(encoding, saved, read, refusal):
    path = saved(CITIES.encode(encoding))
    assert "--encoding" in refusal(path)
    assert read(path, encoding=encoding) == EXPECTED
    assert "not an encoding" in refusal(path, encoding="hex")


def test_text_files_read_as_one_table(tmp_path, saved, read, refusal):
    saved("arm,sales\na,1\n", "arm_a.csv")
    saved(gzip.compress(b"Title\nsales;arm\n2.5;b\n"), "arm_b.csv.gz")
    saved("arm,sales\n", "arm_c.csv")
    saved("About these files", "README.md")
    assert read(tmp_path / "arm_*") == read(tmp_path) == {"arm": ["a", "b"], "sales": [1, 2.5]}
    path = saved("arm,sales\nd,many\n", "arm_d.csv")
    assert f"'many' in line 2 of {path}" in refusal(tmp_path, numbers=["sales"])
    saved("arm,spend\nd,3\n", "arm_d.csv")
    assert f"{path}, the files differ in their columns 'sales', 'spend'" in refusal(tmp_path)
    saved('{"a": 1}', "1.jsonl")
    saved('{"b": [2]}', "2.jsonl")
    assert read(tmp_path / "*.jsonl") == {"a": [1, None], "b": [None, [2]]}
    assert "other formats" in refusal(tmp_path)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("kind", ["csv", "parquet", "ndjson"])
@pytest.mark.parametrize("chunks_first", [0, 1])
def test_a_replaced_file_gives_its_first_rows_or_a_refusal(kind, in_place, chunks_first, tmp_path):
    first, path = pl.DataFrame({"x": range(100_000, 130_000)}), tmp_path / f"t.{kind}"
    getattr(first, f"write_{kind}")(path)
    chunks = scan_table(open_table(path), rows_per_chunk=10_000)
    read = [next(chunks) for _ in range(chunks_first)]
    getattr(first.reverse(), f"write_{kind}")(draft := tmp_path / "draft")
    if in_place:
        with path.open("r+b") as file:
            file.write(draft.read_bytes())
    else:
        draft.replace(path)
    try:
        outcome = pl.concat([*read, *chunks]).equals(first)
    except InputError as error:
        outcome = "changed while it was being read" in str(error)
    assert outcome


def test_a_live_log_may_grow_and_a_pipe_is_read(saved):
    table = open_table(path := saved(CITIES))
    with path.open("a") as file:
        file.write("Bern,3\n")
    assert read_table(table)["n"].to_list()[:2] == [1, 2]
    out, into = os.pipe()
    os.write(into, CITIES.encode())
    os.close(into)
    assert read_table(f"/dev/fd/{out}").to_dict(as_series=False) == EXPECTED
    os.close(out)


def test_a_table_may_have_20_000_columns(saved):
    cells = ["1", "2.5", "a", "2024-01-31"] * 5000
    table = read_table(saved("\n".join(map(",".join, [map("c{}".format, range(20_000)), cells]))))
    assert table.row(0) == (1, 2.5, "a", date(2024, 1, 31)) * 5000
