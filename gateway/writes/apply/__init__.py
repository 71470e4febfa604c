"""Server-side diff, apply, delete and wait for any Kubernetes object. docs/writes.md has an example.

`connection` is an open `Client` from `gateway.sources.kubernetes.client`. Get one with `async with
Client(ClusterChoice("prod", kubeconfig_path, None)) as connection`, or with `client.as_caller(token)` to act with
someone else's token.

Whole requests
--------------
`diff_manifests`, `apply_manifests` and `delete_manifests` take an `Applier`, YAML or JSON text, and options. To
restrict the kinds, also pass `accepts=lambda group, kind: ...`. Each returns a `ChangeSet`, or raises one of these
errors before it has written anything:

Error                  When
=====================  ========================================================================================
`BadUserInput`         The YAML is invalid or holds no object. Or a document lacks a kind, apiVersion, name or
                         namespace, is a kustomize file, has an unknown kind, or is a duplicate. Diff and apply
                         also refuse an unknown field, a wrong type, and a namespace that does not exist. The
                         message names the document and its line
`LimitExceeded`        The text has more than 500 objects or 4,000,000 characters. A `timeout` over 600 s is
                         refused earlier, when you create the options
`Forbidden`            `accepts` refuses a kind
`Forbidden`,           Every object that was tried failed for that reason
  `Unauthenticated`,
  `SourceUnavailable`

A kind or namespace that does not exist yet is accepted if its CRD or Namespace is in the same request.

The engine
----------
For more control, parse the text yourself and call the `Applier`.

`read_manifests(text)` returns the `objects`, their `places` in the text, and the documents that it `dropped`. It drops
kustomize's own files, and documents with no apiVersion or name. It passes each object through `normalise`, which moves
a Secret's `stringData` into `data`, adds the default protocol to ports, and removes `status` and the metadata that the
server sets. If you build objects in code, call `normalise` on them yourself.

In `Applier(connection, owner=Owner(), concurrency=4)`, `concurrency` limits how many reads and dry runs go at once.
`Owner(field, group)` names the field manager and the prefix of the owner labels. Both are `gitops-gateway` by default.

Method                          What it does
==============================  =======================================================================================
`diff(objects, options)`        Reports what `apply_staged` would do. It writes nothing, but needs the right to patch
`apply(objects, options)`       Dry-runs every object. If all pass, it writes those that differ, one at a time and
                                  ordered by kind. It always takes over fields that another manager owns
`apply_staged(objects,          Runs `apply` in four stages: first CRDs, Namespaces and ClusterRoles, then kinds that
  options)`                       end in `Class`, then `custom_stage_kinds`, then the rest. After each of the first two
                                  stages, it waits until those objects are ready
`delete(objects, options)`      Deletes in the reverse order, and continues after a failure. An object that does not
                                  exist counts as deleted
`wait(refs, options)`           Returns when every `ObjectRef` is ready. Otherwise it raises `WaitFailed`, whose
                                  `verdicts` say why
`wait_for_termination(changes,  Waits in the same way until the deleted objects are gone
  timing)`

Change sets
-----------
A `ChangeSet` has one entry for each object, even after a failure part-way. `succeeded` is true when no entry has an
error. Nothing is rolled back. An entry has `ref`, `api_version`, `subject`, `action` and `diff`. It also has the
`error` and its `cause` if it failed, and the `uid` and `resource_version` if it was written.

Action                    Meaning
========================  =========================================================================================
`CREATED`, `CONFIGURED`,  The action was carried out. If the entry also has an error, the wait afterwards failed.
  `UNCHANGED`, `DELETED`    `recreated` is true if `force` caused the `CREATED`
`SKIPPED`                 A selector excluded the object. If the entry has an error, it was skipped because another
                            object failed first
`FAILED`                  The write was refused, or the object timed out while it was being recreated
`UNKNOWN`                 The write was sent, but the server did not answer or answered with a 5xx

Diffs
-----
A diff compares the live object with the result of the server's dry run, and includes what `cleanup` would delete. A
Secret's values are shown as `***`, and so are annotations that hold a copy of them. An error about a Secret gives only
the reason and the paths of the fields.

The server cannot dry-run an object whose Namespace, CRD or Role is created by the same request. The diff of such an
object is the manifest itself, which is checked for unknown fields but not otherwise validated. If an existing object
needs a schema change or a migration first, it is reported as `CONFIGURED` with no diff.

Options
-------
A selector is a set of keys and values. It matches an object that has any one of them as a label or an annotation, and
it ignores the letter case of values. All three kinds of options have `timeout`, which is 60 s for each wait by default,
and `interval`, which is 1 s between polls.

`ApplyOptions`             Effect
=========================  =============================================================================================
`force`, `force_selector`  Recreate an object whose immutable field changed. The selector may match the manifest or the
                             live object
`exclusion_selector`       Skip an object if its manifest or the live object matches
`if_not_present_selector`  Skip an object if its manifest matches and the object already exists
`owned_by`                 `OwnedBy(name, namespace)` sets the labels `<group>/name` and `<group>/namespace`
`labels`, `annotations`    Add these to each object's top-level metadata
`cleanup`                  `Cleanup(annotations, labels, field_managers, exclusions)` removes those annotations and
                             labels, and takes over the fields of each `FieldManager(name, operation, exact_match)`. Any
                             field that those managers set, and that the manifest lacks, is deleted
`migrate_api_version`      Move managedFields to the manifest's API version. This fixes the error `field not declared in
                             schema` after a CRD gains a version
`custom_stage_kinds`       Apply these kinds before the rest. Build the value with
                             `parse_stage_kinds("rbac.authorization.k8s.io/Role")`
`wait`                     Wait for readiness afterwards, with the `WaitOptions` below

`WaitOptions`    Effect
===============  ======================================================================================================
`fail_fast`      Stop as soon as one object has failed. Without it, the wait continues until no other object is pending
`jobs_with_ttl`  Jobs that count as ready once they are gone, even if they failed between two polls. An apply adds the
                   Jobs with a TTL that it applied
`readers`        Your own readiness rule for a `(group, kind)`, as a function from the object to a `Verdict`.
                   `argocd_readers(group)` gives the rules for an Argo CD that uses another API group

`DeleteOptions`           Effect
========================  ============================================================================
`inclusions`, `owned_by`  Delete only if the live object has all these labels, in the same letter case
`exclusions`              Skip an object if the live object matches this selector
`propagation`             `Background`, `Foreground` or `Orphan`
`wait`                    Wait until the objects are gone

Recreation
----------
With `force`, the engine deletes an object and creates it again. It deletes the object only after dry runs have shown
three things: the manifest is valid as a new object, the caller may delete the old one, and the rest of the stage
passes. A CRD or a Namespace is never recreated.

Once a recreation has begun, cancelling the task takes effect only after the recreation has ended. A request that gets
no answer is retried until `timeout`, and for at least 30 s. If the server refuses the new object after all, the old one
is applied again. If a finalizer holds up the deletion for longer than `timeout`, the entry fails and the object is left
terminating. Apply it again once it is gone.

Readiness
---------
Kind                         Ready when                                                 Failed when
===========================  =========================================================  ==============================
Argo CD Application          Argo CD has compared this spec, it is Synced and Healthy,  It is Synced and Degraded, or
                               and there is no operation or error condition. Without      auto-sync has given up
                               auto-sync, someone must sync it
ApplicationSet               It has the condition `ResourcesUpToDate`, and no error or
                               rollout. Its status does not say which generation it
                               describes, so just after an edit the set may look ready
                               because of its earlier spec
Crossplane managed or        It is `Synced` and `Ready`. If the conditions name a
  composite resource           generation, it must be the current one
Crossplane package           It is `Installed` and `Healthy`
CompositeResourceDefinition  It is `Established`
Deployment, StatefulSet,     It is rolled out and available                             It is past its progress
  DaemonSet, ReplicaSet                                                                   deadline or, for a
                                                                                          StatefulSet or ReplicaSet, a
                                                                                          pod is crash-looping
Job                          It is Complete                                             It has Failed
Pod                          It is Ready or has Succeeded                               It has Failed, is
                                                                                          crash-looping, or has been
                                                                                          unschedulable for 15 s
CRD                          It is `Established`                                        Its names clash with those of
                                                                                          another CRD
PersistentVolumeClaim        It is Bound
Service                      At once or, for a LoadBalancer, when it has a cluster IP
Any other                    Its generation is observed, it is not `Reconciling`, and   It is `Stalled`
                               its `Ready` condition is true if it has one

Differences from Flux
---------------------
- `force` never deletes an object because its manifest is merely invalid. Nothing in a stage is written until all its
  dry runs have passed.
- After a failure part-way, every object is still reported. A delete that the server refuses is `FAILED`, not unknown.
- A change to finalizers or owner references counts as drift. Applying to an object that is being deleted fails, unless
  the manifest changes its finalizers.
- A Job is ready only when it has completed, and a failed Pod is a failure. Argo CD's and Crossplane's kinds have their
  own readiness rules.
- There are no rules for ignoring drift.
"""

from gateway.writes.apply.applier import Applier, jobs_with_ttl
from gateway.writes.apply.changes import Action, Cause, Change, ChangeSet
from gateway.writes.apply.entry_points import apply_manifests, delete_manifests, diff_manifests
from gateway.writes.apply.manifests import MAX_MANIFEST_CHARACTERS, MAX_OBJECTS, Manifests, normalise, read_manifests
from gateway.writes.apply.objects import ObjectRef
from gateway.writes.apply.options import (
    MAX_TIMEOUT_SECONDS,
    ApplyOptions,
    Cleanup,
    DeleteOptions,
    FieldManager,
    OwnedBy,
    Owner,
    Timing,
    WaitOptions,
    parse_stage_kinds,
)
from gateway.writes.apply.readiness_argocd_crossplane import argocd_readers
from gateway.writes.apply.status import Status, Verdict
from gateway.writes.apply.waiting import WaitFailed

__all__ = [
    "MAX_MANIFEST_CHARACTERS",
    "MAX_OBJECTS",
    "MAX_TIMEOUT_SECONDS",
    "Action",
    "Applier",
    "ApplyOptions",
    "Cause",
    "Change",
    "ChangeSet",
    "Cleanup",
    "DeleteOptions",
    "FieldManager",
    "Manifests",
    "ObjectRef",
    "OwnedBy",
    "Owner",
    "Status",
    "Timing",
    "Verdict",
    "WaitFailed",
    "WaitOptions",
    "apply_manifests",
    "argocd_readers",
    "delete_manifests",
    "diff_manifests",
    "jobs_with_ttl",
    "normalise",
    "parse_stage_kinds",
    "read_manifests",
]
