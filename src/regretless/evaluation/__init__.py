"""What a policy would have earned on a log, with intervals that hold at any sample size."""
