"""Holds the clones on disk, and evicts the least recently used when they pass the size limit.

Gateways that name the same folder never share a clone. Each locks a numbered slot in it, and holds the lock until it
and every git process it started have ended. So any lock or temporary file that it finds there is stale.
"""

import asyncio
import fcntl
import itertools
import os
import shutil
import tempfile
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from cachetools import LRUCache

from gateway.errors import SourceUnavailable, StartupError
from gateway.sources.git.processes import GitExitError, Job

_MAX_PACKS = 50


@dataclass(eq=False)
class Clone:
    """A local git repository, and which commits it is known to hold or lack."""

    folder: Path
    exists: bool = False  # False until a first fetch has succeeded
    generation: int = 0  # goes up after each fetch, repack or eviction, since those change its packs
    size: int = 0
    users: int = 0
    damaged: bool = False
    commits: LRUCache[str, str] = field(default_factory=lambda: LRUCache(20_000))  # id as asked for -> full id
    absent: LRUCache[str, bool] = field(default_factory=lambda: LRUCache(20_000))  # since the last fetch
    locating: asyncio.Lock = field(default_factory=asyncio.Lock)
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)  # whose turn it is to use the kept process
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)


def measure(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_size
    return total


def _create_repository(folder: Path) -> None:
    """Write an empty bare repository, as gitrepository-layout(5) describes it. `git init` would cost a process."""
    draft = folder.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        for part in ("objects/pack", "refs"):
            (draft / part).mkdir(parents=True)
        (draft / "HEAD").write_text("ref: refs/heads/main\n")
        (draft / "config").write_text("[core]\n\trepositoryformatversion = 0\n\tbare = true\n")
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def prepare_for_fetch(folder: Path) -> None:
    """Make the repository, or clear away what a killed git left in it."""
    if not folder.exists():
        _create_repository(folder)
    packs = folder / "objects/pack"
    unindexed = (pack for pack in packs.glob("*.pack") if not pack.with_suffix(".idx").exists())
    for leftover in [*folder.rglob("*.lock"), *packs.glob("*tmp[-_]*"), *packs.glob("*.keep"), *unindexed]:
        leftover.unlink(missing_ok=True)
    (folder / "packed-refs.new").unlink(missing_ok=True)


def is_intact(job: Job) -> bool:
    """Check that the clone holds every object that its refs lead to."""
    try:
        job.run("rev-list", "--objects", "--all", "--quiet")
    except GitExitError:
        return False
    return True


def needs_packing(folder: Path) -> bool:
    return len(list(folder.glob("objects/pack/*.pack"))) > _MAX_PACKS


def pack(job: Job) -> None:
    """Merge the packs. Unreachable commits stay, because deploy history still names what a force-push removed."""
    job.run("repack", "-a", "-d", "-q", "-n", "--keep-unreachable", "--no-write-bitmap-index")
    job.run("pack-refs", "--all")


def _lock(slot: Path) -> int | None:
    """Lock a slot and return the descriptor, or None if another process holds it."""
    descriptor = os.open(slot.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


class DiskCache:
    def __init__(self, cache_dir: Path | None, max_bytes: int) -> None:
        """Claim a slot and find the clones in it. This blocks, so call it in a thread."""
        self._max_bytes, self._cache_dir = max_bytes, cache_dir
        self._clones: dict[str, Clone] = {}  # least recently used first
        try:
            self.lock = self._claim_slot()
            self._scan_clones()
        except OSError as error:
            where = cache_dir or "the temporary folder"
            raise StartupError(
                f"the git cache cannot be kept in {where}: {error.strerror}; name a writable folder"
            ) from None

    def _claim_slot(self) -> int:
        """Make the cache's folder, take the first free slot in it, and return the descriptor of the slot's lock."""
        self._root = (self._cache_dir or Path(tempfile.mkdtemp(prefix="gitops-gateway-"))).expanduser().absolute()
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for number in itertools.count():
            self._slot = self._root / f"git-slot-{number}"
            if (own_lock := _lock(self._slot)) is not None:
                break
        self._slot.mkdir(mode=0o700, exist_ok=True)
        for abandoned in self._root.glob("git-slot-*"):
            if abandoned != self._slot and abandoned.is_dir() and (lock := _lock(abandoned)) is not None:
                shutil.rmtree(abandoned, ignore_errors=True)
                os.close(lock)
        assert own_lock is not None
        return own_lock

    def _replace_deleted_slot(self) -> None:
        """Claim a slot anew if ours or its lock was deleted. Another gateway may have taken its name since."""
        if self._slot.is_dir() and os.fstat(self.lock).st_nlink:
            return
        for clone in self._clones.values():
            clone.damaged = True  # so that those who are reading one try again
        self._clones.clear()
        self._remove_temporary_root()
        try:
            lock = self._claim_slot()
            self._scan_clones()
        except OSError as error:
            raise SourceUnavailable(f"the git cache was deleted and cannot be made again: {error.strerror}") from None
        os.dup2(lock, self.lock, inheritable=False)  # new processes are given the lock by its number
        os.close(lock)

    def _remove_temporary_root(self) -> None:
        if self._cache_dir is None:
            shutil.rmtree(self._root, ignore_errors=True)

    def _scan_clones(self) -> None:
        for folder in sorted(self._slot.iterdir(), key=lambda folder: folder.lstat().st_mtime):
            name = folder.name.partition(".")[0]
            is_clone = folder.suffix == ".git" and all((folder / part).exists() for part in ("HEAD", "objects", "refs"))
            if is_clone and name not in self._clones:
                self._clones[name] = Clone(folder, exists=True, size=measure(folder))
            else:
                shutil.rmtree(folder, ignore_errors=True)
        for folder in self._evict():
            shutil.rmtree(folder, ignore_errors=True)

    @asynccontextmanager
    async def use(self, name: str) -> AsyncIterator[Clone]:
        """Give the clone of this name, which may not exist yet. It is not evicted while it is in use."""
        self._replace_deleted_slot()
        clone = self._clones.pop(name, None)
        if clone and clone.damaged:
            # It may still have users, so it waits for eviction under another key, and its successor gets a new folder.
            self._clones[clone.folder.name] = clone
            clone = None
        clone = clone or Clone(self._slot / f"{name}.{uuid.uuid4().hex[:8]}.git")
        self._clones[name] = clone
        clone.users += 1
        try:
            yield clone
        finally:
            clone.users -= 1
            for folder in self._evict():
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def _evict(self) -> list[Path]:
        """Move clones out of the way, and return the folders to delete."""
        excess = sum(clone.size for clone in self._clones.values() if not clone.damaged) - self._max_bytes
        discarded = []
        for name, clone in list(self._clones.items()):
            if not clone.users and (excess > 0 or clone.damaged or not clone.exists):
                excess -= 0 if clone.damaged else clone.size
                del self._clones[name]
                clone.generation += 1
                with suppress(FileNotFoundError):
                    discarded.append(clone.folder.rename(self._slot / f"{uuid.uuid4().hex}.tmp"))
        return discarded

    def close(self) -> None:
        for order, clone in enumerate(reversed(self._clones.values())):
            with suppress(OSError):  # the next start reads the order of use from these times
                used_at = self._slot.stat().st_mtime - order
                os.utime(clone.folder, (used_at, used_at))
        self._remove_temporary_root()
        os.close(self.lock)
