"""Reads the ledger. It checks no caller's rights: view.py does, and passes in an IdentitySet."""
