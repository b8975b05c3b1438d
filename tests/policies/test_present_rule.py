import numpy as np

from regretless.policies.present_rule import present_rule


def test_the_rule_asks_about_the_offer_when_no_column_tells():
    scores = np.tile([[0.9, 0.1, np.nan], [np.nan, 0.2, 0.8]], (100, 1))
    description, picks = present_rule([None] * 200, scores, ["new", "usual", "old"])
    assert sorted(leaf.action for leaf in description.leaves) == ["new", "old"]
    assert all("the offer" in leaf.when for leaf in description.leaves)
    assert (picks == (scores > 0.5)).all()


def test_no_visitor_is_said_to_get_what_they_were_not_offered():
    rng = np.random.default_rng(0)
    scores = np.where(rng.random((1000, 40)).argsort(axis=1) < 3, np.arange(40.0), np.nan)
    description, picks = present_rule([{"x": x} for x in rng.random(1000)], scores, range(40))
    assert not picks[np.isnan(scores)].any()
    for leaf in description.leaves:
        sure = leaf.action != "another action" and "where it is on offer" not in leaf.action
        assert not sure or f"the offer includes {leaf.action}" in leaf.when
