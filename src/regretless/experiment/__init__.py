"""A control, a holdout, units and caps around any policy, for campaigns and the service."""
