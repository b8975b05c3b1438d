"""The reward model of the default learner."""
