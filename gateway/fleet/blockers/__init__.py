"""Says why an app will not sync by itself, by the rules of Argo CD's controllers.

A RollingSync turns off its apps' auto-sync, so `selfHeal` has no effect. If someone edits the cluster after a rollout
has finished, what happens depends on Argo CD's version and the set's template:

Argo CD                                Is the drift corrected?                   `blockers`
=====================================  ========================================  ===============================
3.1.9                                  Yes. The app goes back to Waiting and is  Those of a normal rollout
                                         rolled out again
3.3.6, and 3.4.3 with no               No. The app stays OutOfSync, and          `SELF_HEAL_OFF`, until you sync
  `syncPolicy.automated` in the          `rollout.status` stays Healthy            manually
  template
3.4.3, with `syncPolicy.automated` in  Yes, as in 3.1.9                          Those of a normal rollout
  the template

The tests cover those rows. Going by Argo CD's source, 3.2 corrects the drift too, and 3.4.7 and 3.5.1 never do.
`blockers` reads the set's status, so it needs no setting for the version.

Where drift is not corrected, a new commit may not be enough either. The ApplicationSet controller reacts when an app's
sync status changes, but not when only its revision does. So it can miss a commit for an app that was already OutOfSync,
until something else makes it reconcile the set. Meanwhile the blocker is `ROLLOUT_STEP`, and refreshing the app starts
the rollout.
"""

from gateway.fleet.blockers.records import Blocker, BlockerKind
from gateway.fleet.blockers.rollouts import rollout_of
from gateway.fleet.blockers.rules import blockers_of
from gateway.fleet.blockers.settings import skip_doubt, skip_reason

__all__ = ["Blocker", "BlockerKind", "blockers_of", "rollout_of", "skip_doubt", "skip_reason"]
