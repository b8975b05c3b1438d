"""A campaign run from files: decide for a batch, and later learn from its results."""
