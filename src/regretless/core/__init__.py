"""What every other part shares: contexts, decisions, policies, errors and the model file."""
