"""Each deploy's outcome, and DORA's five figures. docs/metrics.md defines them.

    ledger's writer ─► sql/recording     a waiting judgement for each deploy, and each time that an app is Degraded
    judge ─► judging ─► sql/judgements   in the background: what git says of each deploy
    resolvers ─► view ─► sql/figures ─► failures ─► report

A judgement depends only on the deploys before it, so it is written once. What comes after a deploy is joined to it
when a query asks.
"""
