"""The decision service: decide, log, join rewards, learn, and watch for harm."""
