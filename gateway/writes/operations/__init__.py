"""Asks Argo CD to sync, roll back, refresh or terminate, by writing to the Application object."""

from gateway.writes.operations.operations import Accepted, Authorize, Operations

__all__ = ["Accepted", "Authorize", "Operations"]
