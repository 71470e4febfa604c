"""Each deploy's outcome, and DORA's five figures. docs/metrics.md defines them.

    ledger/sql/outcomes                  writes a waiting analysis for each deploy, and rows for changes of health
    analyzer ─► batch ─► sql/analyses    compares each deploy with the one before it in git, in the background
    resolvers ─► view ─► sql/figures ─► failures ─► report

An analysis depends only on the deploys before it, so it is written once. A query then adds what happened after the
deploy. The schema, the logs and the docs call a deploy that has been analyzed "judged".
"""
