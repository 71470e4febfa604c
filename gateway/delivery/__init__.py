"""Each deploy's outcome, and DORA's five figures. docs/metrics.md defines them.

    ledger/sql/outcomes                  writes a waiting analysis for each deploy, and rows for changes of health
    analyzer ─► batch ─► sql/analyses    compares each deploy with the one before it in git, in the background
    resolvers ─► view ─► sql/figures ─► failures ─► report

An analysis depends only on the deploys before it, so it is written once. A query then adds what happened after the
deploy. The schema, the logs and the docs call a deploy that has been analyzed "judged".

A worked example
----------------
One app's week, which it began at version 0:

    1  Mon 10:00  GOOD       versions 1 and 2, committed at 09:00 and 09:40
    2  Tue 10:00  NO_CHANGE  a sync with nothing new
    3  Wed 14:00  DEGRADED   version 3, committed at 13:30; Degraded at 14:10
    4  Wed 14:30  GOOD       a rollback to deploy 1; Healthy at 14:40
       Thu 08:30             a failed sync
    5  Thu 09:00  UNDONE     version 4, committed at 08:00 on top of version 3
    6  Thu 11:00  GOOD       a revert to version 2, committed at 10:50

That is 5 deploys, or 0.71 a day. The lead times are 60, 20, 30, 60 and 10 minutes, since version 3 counts only for
deploy 3. Deploys 3 and 5 failed, a rate of 0.4, and took 40 and 120 minutes to recover. Deploys 4 and 6 are rework.

Judging
-------
In the background, each batch is a turn of the `Pacer`. Judging has 8 MiB of caches of its own, so it evicts
nothing that queries use.

Known days
----------
`knownDays` is the part of a row's period for which the deploys are known. For one app, that leaves out:

- The times for which Argo CD had dropped its deploys before the ledger saw them, or retention has removed them.
- The time before both the ledger's start and the app's first event.
- The time since the ledger last watched its plane, if it does not now.

Where a row's apps differ in this, each counts by how often it deploys. An app with 10 deploys in 2 known days and one
with 10 in 10 give 20 deploys in 3.3 known days, which is their 5 and 1 a day. If `knownDays` is 0, so is
`deploysPerDay`.
"""
