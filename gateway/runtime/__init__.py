"""Plumbing that every source shares: caches, HTTP clients, retries and yielding to the event loop."""
