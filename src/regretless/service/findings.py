"""What a model has found, in a form that is stored with its version."""

from regretless.core.policy import Policy


def findings_of(policy: Policy) -> str | None:
    return None
