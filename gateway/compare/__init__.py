"""How a later state differs from an earlier one. The two may be of different apps, planes and kinds of source."""

from gateway.compare.comparer import Comparer
from gateway.compare.states import Comparison, State, deployed_state, pending_state

__all__ = ["Comparer", "Comparison", "State", "deployed_state", "pending_state"]
