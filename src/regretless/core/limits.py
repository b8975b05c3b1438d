"""Limits that every policy shares. A learner's own limits stand beside its code."""

MAX_ACTIONS = 10_000  # on offer at once
MAX_KNOWN_ACTIONS = 100_000  # that one learner has had rewards for
MAX_FEATURES = 10_000  # in one context once flattened, or in a batch that is read as a matrix
MAX_BATCH_CELLS = 500_000_000  # rows × actions in one call: 4 GB of probabilities
MAX_NESTING = 16
MAX_MAGNITUDE = 1e100  # of a feature or a reward, so that sums of squares stay finite
MAX_OUTCOMES = 16
