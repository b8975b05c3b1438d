import pytest

from regretless.tables import json_lines


@pytest.mark.parametrize("cells_per_block", [1, 1000])
def test_flattens_and_finds_late_keys(cells_per_block, saved, read, monkeypatch):
    monkeypatch.setattr(json_lines, "CELLS_PER_BLOCK", cells_per_block)
    path = saved(
        '{"arm": 1.0, "user": {"age": 30}, "ok": true}\n\n'
        '{"ok": false, "arm": "01", "v": [0.5, NaN], "user": {"age": null}}',
        "log.jsonl",
    )
    assert read(path, text=["arm"]) == {
        "arm": ["1", "01"],
        "user.age": [30, None],
        "ok": [True, False],
        "v[0]": [None, 0.5],
        "v[1]": [None, None],
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a": 1', "line 2 is not JSON"),
        ('[{"a": 1}]', "line 2 is not an object"),
        ('{"a": 1, "a": 2}', "line 2 has the key 'a' twice"),
        (r'{"a": "\ud83d"}', "half a character"),
        pytest.param('{"a":' * 30 + "1" + "}" * 30, "20 levels", id="deep"),
        pytest.param('{"a":' + "[" * 100_000, "20 levels", id="bottomless"),
    ],
)
def test_refuses(line, cause, saved, refusal):
    assert cause in refusal(saved('{"a": 1}\n' + line, "log.jsonl"))
