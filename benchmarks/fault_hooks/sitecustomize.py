"""Python runs this in each process of the service that faults.py starts.

It shortens the stretches of early learning from hours to seconds. It also has `Bandit` store, with
its model, the totals of what it was taught, which the service's own bookkeeping does not touch.
"""

import numpy as np

from regretless.learners.bandit import Bandit
from regretless.service.learning import scheduler, training
from regretless.service.store import stretches

stretches.AGES, stretches.SHORT_WAIT = (1.0, 2.0, 4.0), 0.0
training.UNSETTLED_SECONDS = scheduler._STRETCH_SECONDS = 0.5
learn, state, restore = Bandit._learn, Bandit._state, Bandit._restore


def counted(bandit, draw, rewards):
    learn(bandit, draw, rewards)
    wait = bandit.wait_seconds or 1.0
    start, end = (np.tile([0, wait], (len(rewards), 1)) if draw.during is None else draw.during).T
    # Decisions begun, stretches, the waits that those add up to, and rewards.
    taught = (start == 0).sum(), len(start), sum(end - start) / wait, rewards.sum()
    bandit.taught = bandit.taught + taught


def restored(bandit, stored):
    restore(bandit, stored)
    bandit.taught = np.array(stored["taught"])


Bandit.taught, Bandit._learn, Bandit._restore = np.zeros(4), counted, restored
Bandit._state = lambda bandit: {**state(bandit), "taught": bandit.taught.tolist()}
