"""How one Kubernetes object differs between two states."""

import strawberry

from gateway.compare.diffs import diff_in_thread
from gateway.compare.objects import KeptBecause, ObjectChange
from gateway.graph.types.enums import publish
from gateway.graph.types.fields import async_field, attribute
from gateway.graph.types.values import GitOpsValueChange
from gateway.sources.git import Difference

publish(
    Difference,
    "GitOpsDifference",
    "How a file or an object differs between an earlier and a later state.",
    ADDED="Only the later state has it.",
    MODIFIED="Both states have it, with different content.",
    REMOVED="Only the earlier state has it.",
    KEPT="Only the earlier state of the app has the object, but it stays in the cluster. `keptBecause` says why. A "
    "file is never KEPT.",
)
publish(
    KeptBecause,
    "GitOpsKeptReason",
    "Why an object that has left an app's sources stays in the cluster.",
    PRUNE_OFF="The sync did not prune, or the app does not prune by itself. A sync with `prune` deletes the object.",
    PRUNE_FALSE="The object or the app has the sync option Prune=false, so no sync deletes it.",
    PRUNE_CONFIRM="The object or the app has the sync option Prune=confirm. A sync with `prune` waits until someone "
    "confirms the deletion.",
)


async def _diff(root: ObjectChange) -> str:
    return await diff_in_thread(root)


@strawberry.type(description="A Kubernetes object that differs between two states.")
class GitOpsObjectChange:
    group: str | None = attribute("The object's API group. Null for the core group.")
    kind: str = attribute("The object's kind.")
    namespace: str | None = attribute("The object's namespace. Null if the object names none.")
    name: str = attribute("The object's name, or its `generateName` if it has no name.")
    difference: Difference = attribute("How the object differs.")
    kept_because: KeptBecause | None = attribute("Why the object stays in the cluster. Null unless it is KEPT.")
    fields: list[GitOpsValueChange] = attribute(
        "The values that differ, with paths such as `spec.replicas`. Empty unless the object is MODIFIED. A secret "
        "that changed is listed, and masked on both sides."
    )
    diff: str | None = async_field(
        _diff,
        "A unified diff of the object's masked YAML, with sorted keys, also for an added or removed object. A "
        "multi-line string is compared line by line. A line whose secret changed is removed and added, and masked "
        "both times. What a chart makes anew at each render, such as a random password, is no change here or in "
        "`fields`. Null, with an error, if the YAML has over 200,000 lines.",
    )
    previous_name: str | None = attribute(
        "The earlier name of a ConfigMap or Secret whose name differs only in a Kustomize generator's hash. The two "
        "objects are then one MODIFIED change. Null for any other change, if several objects could pair up, and in "
        "`drift`."
    )
    hook_type: str | None = attribute(
        "When Argo CD runs the object as a hook, by its own annotation or Helm's: PreSync, Sync, PostSync, SyncFail, "
        "PreDelete or PostDelete. Several are joined by commas. Skip if it never applies the object, as with a Helm "
        "test. It describes the later state, unless only the earlier has the object. Null for an ordinary "
        "object."
    )
