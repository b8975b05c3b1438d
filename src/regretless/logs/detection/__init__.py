"""Working out from a log how its test was run: what was randomized, when, and among what."""
