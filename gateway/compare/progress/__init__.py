"""Tells how far a commit has come in each app, by what it changes and not by ancestry alone."""

from gateway.compare.progress.records import AppProgress, CommitState, Progress
from gateway.compare.progress.tracker import CommitTracker

__all__ = ["AppProgress", "CommitState", "CommitTracker", "Progress"]
