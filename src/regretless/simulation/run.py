"""Playing learners side by side, on the same rounds, over several seeds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError, shown
from regretless.core.frames import read_contexts
from regretless.core.options import whole_number
from regretless.core.sampling import settle_seed
from regretless.learners.over_policies import Policies
from regretless.learners.proven import ProvenLearner
from regretless.policies import Functions, PolicyClass
from regretless.simulation.player import Player
from regretless.simulation.results import LearnerResult, Simulation
from regretless.simulation.specs import LearnerSpec, fresh, named
from regretless.simulation.totals import Comparators, checkpoints_for
from regretless.simulation.world import Rounds, World
from regretless.theory import Against

DEFAULT_LEARNERS = ("bandit", "linucb", "epsilon-greedy", "ignore-context")
MAX_ROUNDS, MAX_SEEDS, MAX_DELAY = 10**9, 1_000, 1_000_000
_NOT_INDEPENDENT = (
    "its proof needs independent rounds (a table gives them if you set the number of rounds)"
)


def simulate(
    world: World,
    learners: LearnerSpec | Iterable[LearnerSpec] | Mapping[str, LearnerSpec] = DEFAULT_LEARNERS,
    *,
    rounds: int | None = None,
    seeds: int | None = None,
    seed: int | None = 0,
    delay: int = 0,
    policies: Policies | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Simulation:
    """Play each learner, given by name, class or instance, in a world.

    A round's reward arrives after `delay` more decisions. `policies` is the class for learners
    that need one, and a rival for all. `progress` is called with the work done and its total.
    """
    if not isinstance(world, World):
        raise InputError(
            f"simulate needs a world, such as LabelledTable(path, label), not {shown(world)}."
        )
    count = whole_number(
        "rounds", world.default_rounds if rounds is None else rounds, 1, MAX_ROUNDS
    )
    seeds = world.default_seeds if seeds is None else seeds
    seeds, delay = (
        whole_number("seeds", seeds, 1, MAX_SEEDS),
        whole_number("delay", delay, 0, MAX_DELAY),
    )
    if not (specs := named(learners)):
        raise InputError("simulate needs at least one learner.")
    given = (
        policies if isinstance(policies, PolicyClass | None) else Functions(world.actions, policies)
    )
    shared_class = cache(lambda: given or world.default_policies())
    checkpoints, done = checkpoints_for(count), 0

    runs: list[list[LearnerResult]] = []
    totals = np.zeros(len(world.actions))
    for sequence in np.random.SeedSequence(settle_seed(seed)).spawn(seeds):
        rng = np.random.default_rng(sequence)
        own_seed = int(rng.integers(2**63))
        built = [fresh(e, world.actions, shared_class, count, own_seed) for e in specs.values()]
        players = [Player(policy, world.actions, checkpoints, delay) for policy in built]
        own_classes = [getattr(policy, "policies", None) for policy in built]
        rival = shared_class() if given or shared_class.cache_info().currsize else None
        classes = [own or rival for own in own_classes]
        comparators = Comparators(checkpoints, world.actions, filter(None, classes))
        stream = world.default_stream(rng) if rounds is None else world.stream(count, rng)
        fixed_means = iid_contexts = True
        for contexts, means, rewards, piece in _checked(stream, count, len(world.actions)):
            fixed_means &= piece.fixed_means
            iid_contexts &= piece.iid_contexts
            comparators.add(contexts, means)
            for player in players:
                player.play(contexts, means, rewards)
                done += len(means)
                if progress:
                    progress(done, count * seeds * len(players))
        totals += comparators.action_totals
        terms = checkpoints, comparators, fixed_means, iid_contexts
        line_up = zip(specs, players, classes, strict=True)
        runs.append([_outcome(name, player, own, *terms) for name, player, own in line_up])

    outcomes = [LearnerResult.pooled(own) for own in zip(*runs, strict=True)]
    found = checkpoints, outcomes, totals / (count * seeds)
    return Simulation(str(world), world.actions, count, seeds, delay, *found)


def _checked(
    stream: Iterable[Rounds], rounds: int, actions: int
) -> Iterator[tuple[Contexts, Floats, Floats, Rounds]]:
    """A user's world may get its shapes or its count wrong."""
    for piece in stream:
        contexts = read_contexts(piece.contexts)
        means, rewards = (np.asarray(a, np.float64) for a in (piece.means, piece.rewards))
        shape = (len(contexts), actions)
        if not all(a.shape == shape and np.isfinite(a).all() for a in (means, rewards)):
            raise InputError(f"The world's means and rewards must be finite, with shape {shape}.")
        if (rounds := rounds - len(contexts)) < 0:
            break
        if len(contexts):
            yield contexts, means, rewards, piece
    if rounds:
        raise InputError(f"The world dealt too {'few' if rounds > 0 else 'many'} rounds.")


def _outcome(
    name: str,
    player: Player,
    policies: PolicyClass | None,
    checkpoints: Ints,
    comparators: Comparators,
    fixed_means: bool,
    iid_contexts: bool,
) -> LearnerResult:
    """One seed's outcome."""
    rivals = {
        Against.PER_CONTEXT: comparators.per_context,
        Against.SINGLE_ACTION: comparators.single_action,
    }
    if policies:
        rivals[Against.POLICY] = comparators.policy[policies]
    curves = {against: rival - player.means.totals.T for against, rival in rivals.items()}
    against, bound, why, learner = Against.PER_CONTEXT, None, None, player.policy
    if isinstance(learner, ProvenLearner):
        against, why = learner.against, learner.why_no_bound
        if not why and not learner.objective.is_plain:
            why = "it has an objective of its own, and regret is in the world's rewards"
        if not why and not (fixed_means and (iid_contexts or not learner.needs_iid_contexts)):
            why = _NOT_INDEPENDENT
        if not why:
            bound = np.array([learner.regret_bound(rounds) for rounds in checkpoints.tolist()])
    mean_reward = float(player.rewards.totals[-1, 0] / checkpoints[-1])
    return LearnerResult(
        name, mean_reward, against, curves, player.choices.totals, bound, why, player.seconds
    )
