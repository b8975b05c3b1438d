"""Fixed policies, and finite classes of them."""

from regretless.policies.all_tables import AllTables
from regretless.policies.constants import Constants
from regretless.policies.estimates import FullInformation
from regretless.policies.fixed import Always, Uniform
from regretless.policies.functions import Functions
from regretless.policies.member import Member, Rule
from regretless.policies.policy_class import PolicyClass
from regretless.policies.thresholds import Thresholds

__all__ = [
    "AllTables",
    "Always",
    "Constants",
    "FullInformation",
    "Functions",
    "Member",
    "PolicyClass",
    "Rule",
    "Thresholds",
    "Uniform",
]
