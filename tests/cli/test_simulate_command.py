import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from command import regretless

from regretless.learners.registry import LEARNERS


@pytest.fixture
def table(tmp_path):
    x = np.random.default_rng(0).normal(size=400)
    labels = np.where(x > 0, "<script>$up$", "[red]_down")
    pl.DataFrame({"x": x * 1e6, "Label": labels}).write_csv(path := tmp_path / "<b>.csv")
    return path


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "regretless", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "simulate" in ran.stdout
    assert "typer" in ran.stderr
    assert not re.search("numba|sklearn|numpy", ran.stderr)


def test_every_learner_plays_a_table_with_no_other_option(table):
    names = [part for name in LEARNERS for part in ("--learner", name)]
    result = regretless("simulate", table, "--label", "label", *names, "--json").json
    assert result["rounds"] == 400
    found = {learner["name"]: learner for learner in result["learners"]}
    assert list(found) == list(LEARNERS)
    assert found["bandit"]["mean_reward"] > 0.9 > 0.6 > found["ignore-context"]["mean_reward"]
    assert found["bandit"]["regret"] == pytest.approx(400 * (1 - found["bandit"]["mean_reward"]))
    assert (found["bandit"]["bound"], found["bandit"]["regret_against"]) == (
        None,
        "best action per context",
    )
    assert found["exp4"]["bound"] > found["exp4"]["regret"]


def test_the_report_opens_offline_and_keeps_text_as_text(table, tmp_path):
    report = tmp_path / "report.html"
    ran = regretless("simulate", table, "--label", "Label", "--rounds", 300, "--report", report)
    page = report.read_text()
    assert "[red]_down" in ran.out
    assert "&lt;script&gt;$up$" in page
    assert not re.search(r"<script|<b>|<link|src=|href=\"[^#]", page)
    assert page.count("<svg") == 2 + 2 * 4
    assert page.count(">proven bound</text>") == 1


def test_a_table_with_each_actions_reward_is_played_and_the_winner_comes_first(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "rewards.csv"
    side = rng.integers(2, size=1500)
    paid = {
        "mail A": rng.random(1500) < 0.8 - 0.7 * side,
        "mail B": rng.random(1500) < 0.2 + 0.7 * side,
    }
    pl.DataFrame({"side": side, **paid}).cast(pl.Int64).write_csv(path)
    command = ["simulate", path, "--learner", "ignore-context", "--learner", "linucb", "--rewards"]
    found = regretless(*command, "A, mail B", "--json").json
    assert (found["actions"], found["winner"]) == (list(paid), "linucb")
    assert found["action_means"] == pytest.approx([column.mean() for column in paid.values()])
    assert found["learners"][1]["mean_reward"] > 0.8
    ran = regretless(*command, "A,B", "--report", tmp_path / "report.html")
    for text in (ran.out, (tmp_path / "report.html").read_text()):
        assert text.index("linucb") < text.index("ignore-context")
        assert "The winner is linucb" in text
        assert "best single action is mail B" in text
    path.write_text("A,B\n1,0\n0,\n")
    for names, cause in [
        ("A,B", "Row 2 has no finite reward in 'B'"),
        ("A,a", "twice"),
        ("A", "from 2"),
    ]:
        assert cause in regretless(*command, names).err


def test_a_world_needs_no_label(tmp_path):
    (path := tmp_path / "world.csv").write_text("context,action,mean\np,a,1\np,b,0\n")
    result = regretless("simulate", path, "--learner", "per-context", "--json").json
    assert result["learners"][0]["mean_reward"] > 0.99


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Name the class column with --label"),
        (["--label", "class"], "'Label'"),
        (["--label", "label", "--learner", "best"], "'linucb'"),
        (["--label", "label", "--rounds", 0], "rounds must be"),
        (["--label", "label", "--report", "absent/report.html"], "does not exist"),
        (["--label", "label", "--learner", "policy-bandit", "--policies", "tables"], "Use Exp4"),
    ],
)
def test_bad_input_is_one_message_and_status_two(table, arguments, cause):
    status, out, err = regretless("simulate", table, *arguments, "--json")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_the_report_never_replaces_the_table(table):
    before = table.read_bytes()
    assert regretless("simulate", table, "--label", "label", "--report", table).status == 2
    assert table.read_bytes() == before


@pytest.mark.slow
def test_the_demo_shows_the_notes_point(tmp_path):
    ran = regretless("demo", "--report", tmp_path / "demo.html")
    numbers = re.search(
        r"lost (\S+) and per-context (\S+)\. .* end at (\S+) and (\S+)\.", " ".join(ran.out.split())
    )
    ignoring_early, using_early, ignoring, using = (
        int(n.replace(",", "")) for n in numbers.groups()
    )
    assert ignoring_early < using_early
    assert ignoring > 2 * using
    assert "regretless simulate YOUR_TABLE.csv" in ran.out
    assert "Verdict: Personalize" in ran.out
    assert "basket is at least" in (tmp_path / "demo-analysis.html").read_text()
    assert "Handwritten digits" in (tmp_path / "demo.html").read_text()


def test_classes_typed_in_two_ways_are_merged_or_pointed_out(tmp_path):
    labels = ["caf\u00e9", "cafe\u0301", "tea", "TEA"] * 5
    pl.DataFrame({"x": range(20), "label": labels}).write_csv(path := tmp_path / "table.csv")
    command = ["simulate", path, "--label", "label", "--learner", "ignore-context"]
    assert regretless(*command, "--json").json["actions"] == ["TEA", "caf\u00e9", "tea"]
    assert "different actions: 'TEA' and 'tea'" in regretless(*command).out


def test_a_bad_row_has_its_number_in_the_file(tmp_path):
    (path := tmp_path / "table.csv").write_text("x,label\n1,a\n2,\ninf,b\n")
    assert "Row 3: Feature 'x'" in regretless("simulate", path, "--label", "label").err
