"""Follows the graph of a kustomization, and builds it with the real program."""
