"""Works out what merging a revision would do to the fleet: which apps it changes, how, and with which risks.

The gateway asks the remote where the base and the revision are, fetches that one commit, and merges it with
`git merge-tree`, which needs git 2.38. The base is compared with the merge, so commits that the base has gained do not
appear as reverted. A conflict is the error `CONFLICT`, which names the files. A `--git-mirror` is never written, and
must already hold the revision.

Only sources and git generators whose revision is the base branch move. `HEAD` counts if the base is the default branch.
A source on a tag, a commit or another branch stays where Argo CD has it.

What it follows
---------------
The merge changes                                 Listed
================================================  =====================================================================
An app's inputs                                   That app. So is an app that follows the base and whose inputs are not
                                                    all known, with the cause in `changes.reason`
Files that a git generator selects                The apps that the set would create, update or delete, by its policy
                                                    and ignored differences
The Applications and ApplicationSets that an app  Those apps, the apps of those sets, and so on downwards
  renders, with any tool but a plugin
An AppProject that a changed app renders          The apps that it would begin to refuse. All listed apps are checked
                                                    against the new rules
Anything, where another app has the base branch   That app, with null `risks`, since a remote base on a branch is not
  as a Kustomize remote base                        read

An app that the base declares and Argo CD has not created is followed too, and its `app` is null.

An app may declare itself. A longer cycle is not followed, and `reason` names it. `complete` is also false if a set or a
parent cannot be evaluated, if a Kustomize app in another repository cannot be read, if an AppProject is removed, or if
a plane is stale.

These are not seen:

- A remote base in a repository that cannot be read, if neither the app's spec nor its status says that it uses
  Kustomize.
- An app that is not created yet, if its parent's status does not list it yet, or if you may not get its set. With files
  and no `--expand`, a parent without a status counts only if it deploys to Argo CD's namespace.
- A parent's first Application, if none of its files or settings spells out `argoproj.io/v1alpha1`. The object is still
  among the parent's `changes`.
- Applications that a parent deploys to another cluster. `reason` says so if it has such Applications today.
- Edits to Argo CD's own ConfigMaps and Secrets, and differences between the base and the live objects.

Risks
-----
Kind               Raised when                                             Not raised for
=================  ======================================================  =============================================
`DOES_NOT_RENDER`  The app would not render, its branch or tag does not    An app that is broken at the base too
                     exist, or its ApplicationSet would fail
`DELETES`          Argo CD would delete a Namespace, a                     An app or parent without automated pruning;
                     PersistentVolumeClaim, a CustomResourceDefinition or    `Prune=false`, `Delete=false` or `confirm`;
                     a whole app's objects                                   a removed app without the resources
                                                                             finalizer, and its CRDs; an emptied app
                                                                             without `allowEmpty`
`IMMUTABLE_FIELD`  One of the fields below changes                         A hook, or an object with `Force=true`, which
                                                                             Argo CD creates again
`NOT_PERMITTED`    The project is missing, or refuses a source, the        A project that `--files` do not hold. A
                     destination, an object's namespace or a kind. Or        cluster whose Secret cannot be read. A
                     Argo CD has no such cluster, or                         custom kind of unknown scope that either
                     `cluster.inClusterEnabled` or the cluster Secret's      scope permits
                     `namespaces` or `clusterResources` refuses it. Or
                     its set would not write it, as when two rows or two
                     sets give its name

`risks` is null if none was found but the objects are not all known, as with a plugin.

Kind                               Fields that cannot change
=================================  =========================================================================
Deployment, DaemonSet, ReplicaSet  `selector`
StatefulSet                        `selector`, `serviceName`, `volumeClaimTemplates`, `podManagementPolicy`
Job                                `selector`, `template`, `completionMode`
Service                            `clusterIP`
PersistentVolumeClaim              `accessModes`, `selector`, `storageClassName`, `volumeMode`, `volumeName`
ConfigMap, Secret                  Their data once `immutable` is set; a Secret's `type`
RoleBinding, ClusterRoleBinding    `roleRef`
StorageClass                       `provisioner`, `parameters`, `reclaimPolicy`, `volumeBindingMode`
PriorityClass, IngressClass,       `value` and `preemptionPolicy`; `controller`; `scope` and `names.kind`
  CustomResourceDefinition

A pull request is a stranger's text
-----------------------------------
- The caller needs `repositories, get` for the repository. They see the apps that they may see today, or could under the
  proposed project. A parent that is hidden from them is not followed, and `reason` says so if it declares one of their
  apps.
- A proposal reads with credentials only the repositories that the app, its set or its parents read today, including
  remote bases and chart dependencies. It gets today's credentials, whatever project it names.
- Any other repository must be admitted by `--git-allow` and by the project's `sourceRepos` of today, and is read
  anonymously: without Secrets, the gateway's own git set-up or SSH. On a cluster's plane a mirror is withheld too.
- A proposed set's cluster generator, and a proposed app's Helm capabilities, leave out the clusters of other projects.
- Argo CD is never asked to render, so no plugin runs on it. Helm and kustomize run confined, as always.

How it is checked
-----------------
`tests/preview/test_against_argocd.py` makes random changes to a repository of sets, Helm and Kustomize apps and apps of
apps. It previews each, merges it into real Argo CD, and requires the Applications and live objects that changed to be
exactly those of the preview. `TEST_PREVIEW_ROUNDS` and `TEST_PREVIEW_SEED` give a longer or another run. The risks are
compared with what Argo CD fails on, deletes or refuses, and the immutable fields with what a real API server refuses.
"""
