"""After `compact`, nothing that one person sent is left in clear."""

import pytest
from sklearn.linear_model import Ridge
from subjects import ACTIONS, SEGMENTS, build, each_learner, play

import regretless as rl

PRIVATE = {
    "tags": ["ada@example.org"],
    "follows": {"bo@example.org": 1},
    "mail": "cy@example.org",
    "note": "write to example soon",
}


def compacted(learner):
    contexts = [SEGMENTS[turn % 2] | (PRIVATE if turn % 40 == 1 else {}) for turn in range(300)]
    play(learner, contexts, lambda turn, action: float((action == "a") == turn % 2))
    learner.compact()
    return learner.to_bytes()


@each_learner()
def test_no_tag_key_or_value_is_left(name):
    assert b"example" not in compacted(build(name))


@pytest.mark.parametrize(
    "learner",
    [
        lambda: rl.SquareCB(ACTIONS, regressor=Ridge()),
        lambda: rl.Exp4(ACTIONS, policies=[lambda c: "ab"["mail" in c]], horizon=300),
        lambda: rl.FollowTheLeader(
            ACTIONS, policies=rl.policies.AllTables(ACTIONS, [SEGMENTS[1] | PRIVATE, *SEGMENTS])
        ),
    ],
)
def test_nor_beside_the_users_own_code_or_tables(learner):
    assert b"example" not in compacted(learner())
