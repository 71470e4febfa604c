"""The statements behind outcomes and delivery metrics. Each takes a connection from the ledger."""
