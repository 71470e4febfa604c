"""Builds a running gateway from its settings."""
