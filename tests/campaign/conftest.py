from itertools import count

import pytest


@pytest.fixture(autouse=True)
def seeded_draws(monkeypatch):
    """Each run of `decide` still gets a seed of its own."""
    seeds = count()
    for module in ("batches", "design"):
        monkeypatch.setattr(f"regretless.experiment.{module}.settle_seed", lambda _: next(seeds))
