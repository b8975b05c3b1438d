"""A client for the decision service. It imports none of the learners' libraries.

Its imports, and those of the modules of `core` that it uses, are relative: client/pyproject.toml
also builds them into a package of another name.
"""
