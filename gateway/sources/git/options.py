"""The operator's settings for git, and the fixed limits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_ALLOW = ("https://*", "ssh://*", "oci://*")
MAX_FILE_BYTES = 4 << 20


@dataclass(frozen=True)
class GitOptions:
    allow: tuple[str, ...] = ()  # globs of the remotes that may be contacted
    mirrors: Mapping[str, Path] = field(default_factory=dict)  # by URL: local clones, read in place
    checkouts: Mapping[str, Path] = field(default_factory=dict)  # like mirrors, but for both HTTPS and SSH addresses
    cache_dir: Path | None = None  # None: a private temporary folder, removed on close
    max_disk_bytes: int = 4 << 30
    max_memory_bytes: int = 64 << 20
    poll_seconds: float = 30
    timeout_seconds: float = 90  # for one git process; for a fetch, how long it may go without progress
    wait_seconds: float = 20  # how long a request waits for a fetch or a listing, which then goes on without it
    silence_seconds: float = 7.5  # how long it waits while the remote sends nothing
    retry_seconds: float = 15  # how long a failure is remembered
    idle_seconds: float = 900  # how long heads are polled after their last use
