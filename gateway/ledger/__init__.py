"""The ledger: a durable record of what happened to each app. docs/ledger.md describes it for users.

    watch ─► recorder (change_queue, cluster_identity) ─► observations ─► transitions ─► sql/writing
    resolvers ─► view (visibility, scope) ─► sql/reading

Only `sql`, `recorder` and `view` load SQLAlchemy, and they are imported when a ledger is first opened.
"""
