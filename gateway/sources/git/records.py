"""What the git source answers with."""

import re

from gateway.formats.times import Timestamp
from gateway.model.metadata import Record

is_full_id = re.compile(r"[0-9a-fA-F]{40}").fullmatch
is_commit_id = re.compile(r"[0-9a-fA-F]{7,40}").fullmatch  # Argo CD takes abbreviations too


class Head(Record, frozen=True):
    commit: str
    is_branch: bool  # False for tags, tag ranges and pinned commits


class File(Record, frozen=True):
    blob: str
    content: bytes


class Commit(Record, frozen=True):
    sha: str
    author: str | None  # Name <address>
    message: str
    committed_at: Timestamp
