"""Bandit's regret with one part taken out, over its regret when whole. Above 1, the part pays.

python benchmarks/ablations.py FOLDER [--label label] [--table NAME]... [--part NAME]...
"""

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from statistics import geometric_mean
from unittest.mock import patch

import numpy as np
from regret import arguments, bandit, problems, regret

from regretless.models.bayes.posterior import Prior
from regretless.models.bayes.reward_shape import shape_of

PRECISIONS = Prior.precisions


def untied(*given):
    contrast, common = PRECISIONS(*given)
    return contrast, np.append(common[0], contrast[1:])


def without_atom(rewards, weights, atom):
    shape = shape_of(rewards, weights, atom)
    mean = float(np.average(rewards, weights=weights))
    return replace(shape, atom=None, size_centre=mean, size_spread=shape.spread)


def without_sizes(*given):
    return replace(shape_of(*given), size_spread=0.0)


# For each part: the regimes that it is for, and what to replace in regretless.models.bayes.
PARTS = {
    "curves": (["clean", "noisy"], {"refit.with_curves": lambda basis, *_: basis}),
    "trees": (["clean", "noisy"], {"trees.FEWEST_ROWS": math.inf}),
    "relevance": (["clean", "noisy", "junk"], {"posterior.RELEVANCE_CONVICTION": 1e9}),
    "tie": (["clean", "noisy", "common"], {"posterior.Prior.precisions": untied}),
    "averaging": (["useless", "common"], {"head.PROOF": -math.inf}),
    "neglect": (["clean", "clicks"], {"refit.HEAD_START": 1e12}),
    "chance": (["clicks", "revenue"], {"refit.shape_of": without_atom}),
    "size": (["revenue", "sizes"], {"refit.shape_of": without_sizes}),
    "alarm": (["drift", "slow-drift"], {"model.SETTLING": math.inf}),
    "half-life": (["slow-drift"], {"forgetting.SHORTER_NEEDS": math.inf}),
    "taking-back": (["slump"], {"forgetting.HOLDS_NEEDS": math.inf}),
    "level": (["outage"], {"levels.STEP_NEEDS": math.inf}),
    "freaks": (["freak"], {"refit.tamed": lambda rewards: rewards}),
    "sparing": (["long"], {"model.SPARED": 0}),
}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--part", action="append", choices=PARTS)
    args = parser.parse_args()

    def score(regime: str) -> float:
        return geometric_mean(regret(bandit, seeded) for seeded in problems(args, regime).values())

    whole = cache(score)
    for part in args.part or PARTS:
        regimes, changes = PARTS[part]
        for regime in args.regime or regimes:
            with ExitStack() as stack:
                for name, value in changes.items():
                    stack.enter_context(patch(f"regretless.models.bayes.{name}", value))
                without = score(regime)
            print(f"{part:12}{regime:11}{without / whole(regime):.2f}", flush=True)


if __name__ == "__main__":
    main()
