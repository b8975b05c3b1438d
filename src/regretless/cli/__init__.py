"""One file a command, and no logic."""
