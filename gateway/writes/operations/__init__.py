"""Argo CD's sync, rollback, refresh and terminate, asked for through the Application object."""

from gateway.writes.operations.operations import Accepted, Authorize, Operations

__all__ = ["Accepted", "Authorize", "Operations"]
