"""Compares pairs of commits: which commits lie between them, and which files differ."""
