"""Renders a plain directory of manifests."""
