"""Says why an app will not sync by itself, by the rules of Argo CD's controllers."""

from gateway.fleet.blockers.records import Blocker, BlockerKind
from gateway.fleet.blockers.rollouts import rollout_of
from gateway.fleet.blockers.rules import blockers_of
from gateway.fleet.blockers.settings import skip_doubt, skip_reason

__all__ = ["Blocker", "BlockerKind", "blockers_of", "rollout_of", "skip_doubt", "skip_reason"]
