"""The ledger: a durable record of what happened to each app. docs/ledger.md describes it for users.

    watch ─► recorder (change_queue, cluster_identity) ─► observations ─► transitions ─► sql/writing
    resolvers ─► view (visibility, scope) ─► sql/reading

Only `sql`, `recorder` and `view` load SQLAlchemy, and they are imported when a ledger is first opened.

Events
------
Kind                   Recorded when                                              Its time is
=====================  =========================================================  =====================================
`CREATED`              An Application appears                                     `creationTimestamp`
`DELETED`              The Application is gone from the cluster                   When the gateway saw it
`DEPLOYED`             Argo CD adds an entry to `status.history`                  `deployedAt`
`SYNC_FAILED`          A sync fails after its last retry, or is terminated        `finishedAt`
`SYNC_WITHOUT_DEPLOY`  A dry run ends, or a partial sync or a self-heal succeeds  `finishedAt`
`HEALTH_CHANGED`       The health changes                                         `lastTransitionTime`
`SYNC_STATUS_CHANGED`  The sync status changes                                    When the gateway saw it
`SPEC_CHANGED`         The spec is edited                                         When the gateway saw it
`PALETTE_CHANGED`      The app's Palette counterpart appears or goes, or its      The condition's `lastTransitionTime`,
                         readiness, sync state or profile changes                   or else when the gateway saw it

- A `DEPLOYED` event's `subject.health` is still the health from before the sync. Argo CD assesses the new pods later,
  and a different result is then a `HEALTH_CHANGED`.
- Each of a `SPEC_CHANGED` event's `changes` has `changedBy`, the Kubernetes field manager that wrote the field, such as
  `kubectl-edit` or `argocd-server`. It is null for a removed field. A list such as `sources` has one manager as a
  whole.
- `operation.changes` is what a sync brought, or tried to bring, against what ran before it. It is null for a dry run,
  and for a failed or partial sync that 0.1.0 recorded.
- An app that is deleted and created again has a new `appUid`, and its `deployId` restarts at 0.
- With `revisionHistoryLimit: 0`, Argo CD writes no history. The ledger then records each full sync that succeeds as a
  deploy, and numbers it itself.
- Editing an app's labels is not an event, but `gitOpsAppsAt` and `where` use the new labels from then on.
- A time in an Application that is more than five minutes ahead is not believed, and the event gets the time at which
  the gateway saw it. A sync is recorded whether its times are before or after the previous one's.
- After a restart or a broken connection, the gateway reads changes late. It then dates a sync status or spec change by
  the Application's last write, and a deletion by the last time at which the app is known to have existed.

What outlasts a restart
-----------------------
An Application forgets a sync when Argo CD trims its history or a dry run replaces the last operation. The ledger gives
these facts back to today's apps: what is applied, where, and whose hooks ran; the states that are partly applied;
`rollbackOf`; each deploy's destination and nulls; and `changes.images` of a Helm deploy. A state with masked values
comes back only while the Application shows a sync with the same settings. Otherwise its sources are unknown.

Clusters with the same name
---------------------------
A cluster is recognized by any of these uids. They need no further right, and outlast a change of address or
certificate.

Uid of                                   Learned from                       Limit
=======================================  =================================  ==========================================
The FlowSchema for the gateway's         A header in each reply of the API  Counts only with the same
  account                                  server                             `--argocd-namespace`
An AppProject                            Listing projects                   Needs the right to list them
An Application that the ledger last saw  Listing Applications               Used only if neither of the others matches
  alive

- If none matches, the plane starts a new history, and the log and `doctor` say that the ledger has another cluster of
  that name. So a cluster that is built anew does not show its predecessor's history, which stays in the database.
- A cluster that is restored from an etcd backup has the same uids, and keeps its history. Give a copy that runs beside
  its original another plane name.
- If the cluster cannot be read when the gateway starts, the answer comes from the one cluster that was last seen at the
  same address, with a gap up to the present. If there is no such cluster, it is empty and incomplete.
- Release 0.1.0 did not keep clusters apart, but marked the apps that it left behind at each change of cluster. The
  upgrade separates the history at those marks. An earlier cluster gets its part back, deleted apps included, if it
  still has one of the marked Applications.
- If 0.1.0 could not list projects, a mark may only mean that every app was deleted during a stop. The history is then
  separated only if a marked app came back, or a later app is older than the mark.

Coverage
--------
`complete` is false if a gap overlaps the period, and also in these cases:

Field                           Also incomplete when
==============================  ====================================================================================
`gitOpsEvents`, `gitOpsAppsAt`  The period starts before `since`. A query for events with no `since` argument always
                                  does
`gitOpsEvents`                  It may lack a change of a Palette counterpart
`gitOpsDeploys`                 A matching app's deploy ids show that some are missing from the period
`gitOpsDeliveryMetrics`         Either of these holds, a gap falls within `--settle-seconds` after the period, or a
                                  deploy is unjudged

After an upgrade from 0.1.0, the ledger compares every Application with what is stored, once. That release left out the
syncs that followed one dated ahead. The ledger recovers those that the app still shows, and gives that app alone a gap,
from five minutes before the misdated sync until the comparison.

A command that reads a server's ledger with `--ledger URL` assumes that the server is running if it wrote within the
last two minutes. To be sure of the latest events, ask the server itself with `--url`.

None of these gives a `DELETED` event:

What happens                                      The ledger
================================================  ==============================================================
`--namespace` no longer includes the app          Keeps its events. `gitOpsAppsAt` leaves it out for later times
The gateway loses the right to list Applications  Reports a gap until the right is back
The plane's name now points at another cluster    Keeps the two clusters' history apart

An app that cannot be stored
----------------------------
An Application can be malformed, or have values that are nested about a thousand levels deep. That app then has one gap,
from the first change that is left out until it can be recorded again or is deleted. The gap counts in
`gateway_ledger_gaps_total`, and the log and `doctor` name the app.

It makes an answer incomplete only if the caller sees the app, and `where` could match it. Only `id`, `plane`, `name`
and `project` can rule it out, since its labels and destination are not known.

Faults
------
Fault                           Noticed                                      What to do
==============================  ===========================================  =========================================
A corrupt page                  When a query or a write meets it. A file is  Restore a backup. Until then, changes are
                                  also checked whole at the start and every    still written where that is possible
                                  hour
The file or its `-wal` file is  Within about 5 seconds                       Move it back, or restart the gateway
  deleted or replaced
A table is missing              Within about 5 seconds                       Restore a backup

Masking
-------
Before anything is stored, credentials are removed from URLs and masked values are replaced with `***`. That covers
inline Helm values, parameters, Kustomize patches, plugin variables and messages. The ledger also masks settings under
suspect keys that replies show, such as `tlsKey: /etc/tls/tls.key`. No hash of a masked value is stored either. A
parameter or patch that sets a list item's `value`, such as `env[0].value`, is always masked: the item's `name`, which
would show whether it is a secret, may be in git.
"""
