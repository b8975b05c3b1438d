"""Logs of past decisions: validated once, and read in chunks."""
