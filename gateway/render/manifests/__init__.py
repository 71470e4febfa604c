"""Renders the Kustomize and directory sources of an app."""
