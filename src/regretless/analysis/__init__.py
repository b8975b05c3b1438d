"""From a log to a verdict on personalizing, and the policy to use."""
