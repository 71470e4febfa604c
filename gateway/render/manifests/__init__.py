"""Renders the sources of an app."""
