"""The ledger's tables and statements. Functions that take a Connection run in one of the Database's threads."""
