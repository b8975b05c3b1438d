"""The analysis and campaign pages, in a browser."""

import numpy as np
import polars as pl
import pytest
from browser import OFF_SCREEN, chromium
from command import regretless

from regretless.campaign.decision_ids import write_ids

NAMES = ["W" * 76, *(f"{n}: {'free shipping and a gift ' * 3}"[:76] for n in range(1, 40))]


@pytest.mark.slow
def test_every_figure_is_in_view_with_forty_long_names(tmp_path):
    rng, rows = np.random.default_rng(0), 8000
    action, age = rng.integers(40, size=rows), rng.integers(18, 80, rows)
    pl.DataFrame(
        {
            "action": np.array(NAMES)[action],
            "age": age,
            "spend": 999.7 + rng.normal(3 * (action == (age > 40)), 1),
            "holdout": action == 39,
            "decision_id": write_ids("20260105-093000-0000000000", 0, rows, None),
        }
    ).write_csv(log := tmp_path / "log.csv")
    options = ["--action", "action", "--randomized", "--context", "age", "--by", "age"]
    options += ["--control", NAMES[2], "--out", tmp_path]
    assert regretless("analyze", log, "--reward", "spend", *options).status == 0
    assert regretless("report", log, "--reward", "spend", "--out", tmp_path / "c.html").status == 0

    with chromium() as browser:
        for name, expected in (("report.html", NAMES), ("c.html", ["2026-01-05 09:30"])):
            for width in (390, 1280):
                page = browser.new_page(viewport={"width": width, "height": 800})
                page.goto((tmp_path / name).as_uri())
                page.eval_on_selector_all("details", "all => all.forEach(e => e.open = true)")
                assert page.evaluate(OFF_SCREEN) == []
                text = page.inner_text("body")
                assert [each for each in expected if each.strip() not in text] == []
