from datetime import UTC, date, datetime

import polars as pl
import pytest

from regretless.tables import grid, read_table, scan_table


@pytest.fixture
def column(saved):
    def save(cells, separator=","):
        rows = "".join(f'r{separator}"{cell}"\n' for cell in cells)
        return saved(f"id{separator}x\n{rows}")

    return save


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", "n/a", "NaN", "null", "", "#DIV/0!"], [1, *[None] * 6]),
        (["0"] * 100 + ["195.83"], [0.0] * 100 + [195.83]),
        (["1e3", "−2", "(3.5)", "4-", "1,234.5"], [1000.0, -2.0, -3.5, -4.0, 1234.5]),
        (["1\u00a0234,5", "2,25"], [1234.5, 2.25]),
        (["$1,200.50", "-$3"], [1200.5, -3.0]),
        (["12.5%", "50 %"], [0.125, 0.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1.5", "05", "2.5"], [1.5, 5.0, 2.5]),
        (["1700000000000000001", "2"], [1700000000000000001, 2]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["01234", "90210"], ["01234", "90210"]),
        (["1" * 22, "1" * 21 + "2"], ["1" * 22, "1" * 21 + "2"]),
        (["NA", " EU ", ""], ["NA", "EU", None]),
        (["1", "2", "3", "1 or 2", "3; 4"], ["1", "2", "3", "1 or 2", "3; 4"]),
        (["1.2.10", "1.2.11"], ["1.2.10", "1.2.11"]),
        (["31/01/2024", "1/2/2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/24", "1/2/24", "NA"], [date(2024, 1, 31), date(2024, 1, 2), None]),
        (["01.02.2024", "2024/2/1", "1 Feb 2024", "February 1, 2024"], [date(2024, 2, 1)] * 4),
        (
            ["2024-02-01T15:04:00", "2/13/2024 3:04 PM"],
            [datetime(2024, 2, d, 15, 4) for d in (1, 13)],
        ),
        (
            ["2024-02-01 13:00:00+01:00", "2024-02-01T12:00Z"],
            [datetime(2024, 2, 1, 12, tzinfo=UTC)] * 2,
        ),
    ],
)
def test_typed_from_all_rows(cells, expected, column, read):
    values = read(column(cells))["x"]
    assert values == expected
    assert list(map(type, values)) == list(map(type, expected))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["kg", "1", "2"], "holds numbers, but for 'kg' in line 2"),
        ([*range(30), *["unknown"] * 10], "'unknown' in line 32 and 9 more"),
        (["2024-01-01", "2024-01-02", "2024-02-30"], "holds dates, but for '2024-02-30' in line 4"),
        (["1,234", "5"], "'1,234' in line 2, where the mark could be"),
        (["1.5", "2,5"], "'1.5' in line 2 and '2,5' in line 3"),
        (["$1", "€2"], "mixes the currencies"),
        (["01/02/2024"], "'01/02/2024' in line 2, which could be day first or month first"),
        (["13/01/2024", "01/13/2024"], "mixes two ways"),
        (["2024-01-01 10:00Z", "2024-01-01 10:00"], "none in '2024-01-01 10:00' in line 3"),
    ],
)
def test_never_guesses(cells, cause, column, refusal):
    assert cause in refusal(column(cells))


def test_point_among_semicolons_is_ambiguous(column, refusal):
    assert "'1.234' in line 2" in refusal(column(["1.234", "5"], ";"))


@pytest.mark.parametrize("options", [{}, {"columns": ["a", "day"]}, {"text": ["b", "end"]}])
def test_other_columns_settle_the_style(options, saved, read, refusal):
    path = saved("a;b;day;end\n1.234;0,5;01/02/2024;13/02/2024\n")
    if options:
        assert "'1.234'" in refusal(path, **options)
    else:
        assert (read(path)["a"], read(path)["day"]) == ([1234], [date(2024, 2, 1)])


def test_text_stays_exact(column, read):
    assert read(column(["NA", "01", " 1 ", ""]), text=["x"])["x"] == ["NA", "01", "1", None]


def test_numbers_are_floats_or_an_error(column, read, refusal):
    assert read(column(["True", "false", "07", "NA"]), numbers=["x"])["x"] == [1.0, 0.0, 7.0, None]
    assert "has 'yes' in line 3" in refusal(column(["1", "yes", "no"]), numbers=["x"])


def test_names(saved, read, refusal):
    path = saved("Arm ,x,X,Reward\n1,2,3,4\n")
    assert read(path, text=["arm"], columns=["X"]) == {"arm": ["1"], "X": [3]}
    assert read(path, numbers=[" REWARD"], columns=[]) == {" REWARD": [4.0]}
    assert "no column is named 'y'. It has 'Arm', 'x', 'X', 'Reward'" in refusal(path, text=["y"])
    assert "could mean any of 'x', 'X'" in refusal(path, text=["x "])
    assert "both as text and as numbers" in refusal(path, text=["x"], numbers=["x"])
    assert "name the same column" in refusal(path, text=["arm"], numbers=["ARM"])


def test_chunks_share_one_schema(saved, monkeypatch, refusal):
    path = saved("spend,late,day\n" + "0,,1/2/2024\n" * 20 + "195.83,x,13/2/2024\n")
    whole = read_table(path)
    monkeypatch.setattr(grid, "CELLS_PER_BLOCK", 15)
    chunks = list(scan_table(path, rows_per_chunk=3))
    assert max(map(len, chunks)) == 3
    assert all(chunk.schema == whole.schema for chunk in chunks)
    assert pl.concat(chunks).equals(whole)
    assert whole.row(0) == (0.0, None, date(2024, 2, 1))
    assert "'x' in line 22" in refusal(path, numbers=["late"])
