"""Every constant of the default learner that an ablation may want to vary.

None is in a model file: all follow the release, and a stored model takes them up as it goes on
learning. What gives stored weights their meaning is a constant of its module, and of the format.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    # Features
    common_share: float = 0.01  # of the rounds, for a key to get a dense feature
    most_terms: int = 256  # linear terms of the context
    most_action_terms: int = 64
    most_product_terms: int = 64  # of the context's, that are multiplied by an action's
    most_joint_weights: tuple[int, int] = (256, 24)  # products with a covariance, and action terms
    action_curves: int = 6  # kernel terms of an action's numbers, if it has at most this many
    most_splines: int = 3  # numbers whose effect may bend at 24 knots
    most_axes: int = 32  # along which the kernel measures distance
    landmarks: int = 96
    kernel_terms: int = 48  # at least, and two thirds of that beside many linear terms
    relevance: float = 1.0  # the power of a field's variance that weighs it in that distance
    curve_relevance: float = 0.3  # what the kernel's own slope along a field adds to that variance

    # The prior. Variances are of logits, for all of a part's terms together.
    intercept_variance: float = 0.15
    linear_variance: float = 0.3
    kernel_variance: float = 0.5
    shared_share: float = 0.05  # of those, for what moves all actions alike
    # Of the linear variance: for an action's features, the context's, their products, and matches.
    product_shares: tuple[float, ...] = (0.3, 0.3, 1.0, 1.0)
    token_variance: float = 0.03
    shared_token_variance: float = 0.006
    widest_tokens: tuple[float, float] = (0.5, 5.0)  # a word and an id, where rewards are certain
    gaussian_strength: float = 0.2  # scales them for a continuous reward, whose noise is 1
    size_strength: float = 0.02  # and for the size of a sale
    guess_spread: float = 1.5  # the standard deviation of a variance's logarithm about its guess
    intercept_spread: float = 1.3
    field_spread: float = 1.5  # the same for a field about the others
    band_spread: float = 1.0  # and for a band of kernel terms
    context_odds: float = 0.0  # the prior log odds that the context changes the best action
    heavy_tail: float = 3.0  # how much wider, at most, the prior is for exploring
    tail_rounds: float = 5000.0  # after which it is twice as wide
    intercept_tail: float = 1.6  # the same for an action's mean, from the start
    taste_rank: int = 3  # the directions in which a token's effects on actions move together
    taste_variance: float = 0.3  # of a correlation between two actions
    least_residual: float = 0.1  # the share of a token's effect that tastes leave

    # The update
    longest_block: int = 512  # rounds that are taken in together
    token_prior_steps: int = 2  # at each refit
    unsettled: int = 8192  # rounds
    growth: tuple[float, float] = (0.4, 0.8)  # of the rounds between refits, before and after those
    remapping: float = 2.5  # features are made afresh once the rounds have grown by this factor
    most_rounds: int = 32_768  # held raw
    kept_share: float = 1 / 8  # of those, at a fold: to date a change by, and to explain with
    most_entries: int = 2**21
    most_token_cells: int = 2**21  # keys × actions
    most_covariances: int = 2**22  # members × features²
    most_actions: int = 20_000  # that it remembers
    # For actions with no features, and with them:
    most_members: tuple[int, int] = (128, 32)  # actions with a regression of their own
    fewest_plays: tuple[int, int] = (16, 128)  # to get one, where not all can
    described: float = 4.0  # past this many actions with features, each one's own weights shrink

    # What all actions share
    shortest_cell: int = 128  # rounds
    most_cells: int = 128
    level_hazard: float = 0.003  # of a step of each size, from one cell to the next
    stratum_variance: float = 2.0  # of an offer's or a position's effect

    # Changes in the differences
    hazard: float = 0.4  # changes expected each time that the learner's age grows e-fold
    youth: float = 2000.0  # rounds added to that age
    stale_shift: float = 2.0  # the standard deviation, in change sizes, if a rise is certain
    most_watched: int = 12  # more actions on offer share the second looks of this many
    change_size: float = 1.0  # in logits
    gaussian_shift: float = 0.5  # noise standard deviations that are as plain to see as one logit
    detection_odds: float = 9.0  # log odds at which an action's earlier rounds are dropped
    fall_odds: float = 0.6  # that all has changed, for each change size that the level falls
    restart_odds: float = 6.0  # log odds of that, at which all earlier rounds are dropped
    doubt_share: float = 0.5  # of the decisions, times its probability, are spread evenly

    # Delays
    total_events: float = 16.0  # what it counts for that the actions' profiles have like sums
    common_delay_events: float = 2.0  # and a log-normal shape, in one bin of all actions
    own_delay_events: float = 12.0  # and in one bin of an action's
    stretch_dispersion: float = 4.0  # divides the evidence of stretches for a step of the level

    # Exploration
    optimism: float = 0.55  # standard deviations, at round 5,000
    least_optimism: float = 0.38
    reach: float = 3.0  # how far up the link's tail a probability's sd is measured
    catch_up: float = 2.5  # how fast the bold bound widens for an action that is little known
    persistence: float = 0.5  # the same for the mild bound, where little is being estimated
    hedge: float = 0.6  # there, the share kept from an action that is all but unknown
    variety: float = 30.0  # weights measured, at which that is halved
    widest: float = 3.0  # the mild bound's largest sd, in units of the leader's
    boldness: float = 35.0  # the bold share is √(this / rounds), and at most a half
    tail_search: float = 0.5  # over √rounds, the share spread evenly if amounts are a continuum
    softness: float = 0.07  # the gap, in standard deviations, that divides a probability by e
