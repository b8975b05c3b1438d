"""What a learner would have earned on a log, while it learned."""
