"""Reads objects by id from `git cat-file`, with one or two processes for any number. This runs in a job's thread."""

import fcntl
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from math import inf
from typing import NamedTuple

from gateway.errors import GatewayError, InvalidSourceData, SourceUnavailable
from gateway.formats.times import to_timestamp
from gateway.sources.git.options import MAX_FILE_BYTES
from gateway.sources.git.processes import Job, Pipes
from gateway.sources.git.records import Commit, NotReadYet

MAX_BATCH_BYTES = 256 << 20
LARGE_FILE_BYTES = 20_000
MAX_TREE_BYTES = 64 << 20
_MAX_WRITE_BYTES = 16_384  # what a pipe holds on macOS
_MAX_REQUEST_BYTES = 64
_SIGNATURE = re.compile(r"(.*) (-?[0-9]+) [-+][0-9]+")


class ObjectMissing(SourceUnavailable):
    """A commit refers to an object that the local clone lacks, so the clone is damaged."""


class _Unread(NamedTuple):
    """Stands for an object that is too large, missing or left for later."""

    size: int | None  # None: the object is missing
    is_postponed: bool = False


class _Header(NamedTuple):
    id: bytes
    size: int


class _Requester(NamedTuple):
    """Sends one kind of request to a `git cat-file`."""

    pipes: Pipes
    command: str = ""  # what `--batch-command` expects before each name

    def headers(self, names: Sequence[str]) -> Iterator[tuple[str, _Header | None]]:
        """Yield each name with its object's header, or with None if the object is missing or the name is ambiguous."""
        pipes = self.pipes
        if pipes.has_unread_output:
            raise RuntimeError("the replies to an earlier request must be read before git cat-file gets another")
        pipes.has_unread_output = True
        per_write = self._requests_per_write()
        for start in range(0, len(names), per_write):
            chunk = names[start : start + per_write]
            pipes.input.write("".join(f"{self.command}{name}\n" for name in chunk).encode())
            pipes.input.flush()
            for name in chunk:
                line = pipes.output.readline()
                if not line.endswith(b"\n"):
                    raise EOFError
                words = line.split()
                yield name, _Header(words[0], int(words[2])) if len(words) == 3 else None
        pipes.has_unread_output = False

    def _requests_per_write(self) -> int:
        """Return how many requests fit in the pipe, so that we and git never both wait to write."""
        capacity = _MAX_WRITE_BYTES
        if sys.platform == "linux":  # It gives small pipes to a user who has about a thousand open.
            capacity = min(capacity, fcntl.fcntl(self.pipes.input, fcntl.F_GETPIPE_SZ))
        return capacity // _MAX_REQUEST_BYTES


class ObjectReader(NamedTuple):
    """Reads from `git cat-file`. Sizes are asked for first, so that a huge object is never loaded."""

    sizes: _Requester
    contents: _Requester

    def read(
        self, ids: Iterable[str], max_each: int, max_total: float = inf, max_large: float = inf
    ) -> Iterator[tuple[str, bytes | _Unread]]:
        """Yield each object's content. Large objects past a total of `max_large` bytes are postponed."""
        fitting = []
        for name, header in self.sizes.headers(list(ids)):
            size = header.size if header else None
            if size is None or size > min(max_each, max_total):
                yield name, _Unread(size)
            elif size > max(LARGE_FILE_BYTES, max_large):
                yield name, _Unread(size, is_postponed=True)
            else:
                max_total -= size
                max_large -= size if size > LARGE_FILE_BYTES else 0
                fitting.append(name)
        output = self.contents.pipes.output
        for name, header in self.contents.headers(fitting):
            if header is None:
                yield name, _Unread(None)
                continue
            content = output.read(header.size)
            if output.read(1) != b"\n":
                raise EOFError
            yield name, content


@contextmanager
def open_reader(job: Job) -> Iterator[ObjectReader]:
    with job.borrow_reader() as kept:
        if kept:
            yield ObjectReader(_Requester(kept, "info "), _Requester(kept, "contents "))
            return
    with job.start("cat-file", "--batch-check") as sizes, job.start("cat-file", "--batch") as contents:
        yield ObjectReader(_Requester(sizes), _Requester(contents))


@contextmanager
def _open_sizes(job: Job) -> Iterator[_Requester]:
    with job.borrow_reader() as kept:
        if kept:
            yield _Requester(kept, "info ")
            return
    with job.start("cat-file", "--batch-check") as sizes:
        yield _Requester(sizes)


def unread_error(subject: str, unread: _Unread, limit: int) -> GatewayError:
    if unread.size is None:
        return ObjectMissing(f"{subject} cannot be read: an object is missing from the clone")
    if unread.is_postponed:
        return NotReadYet(f"{subject} is not read: over {MAX_BATCH_BYTES >> 20} MB was asked for at once")
    if unread.size > limit:
        return InvalidSourceData(f"{subject} is not read: {unread.size:,} bytes is over the limit of {limit >> 20} MB")
    return SourceUnavailable(f"{subject} is not read: over {MAX_BATCH_BYTES >> 20} MB was asked for at once")


def locate(job: Job, ids: Sequence[str]) -> dict[str, str]:
    """Return the full id of each commit that is present. An annotated tag's id stands for its commit."""
    with _open_sizes(job) as sizes:
        headers = [header for _, header in sizes.headers([f"{name}^{{commit}}" for name in ids])]
    found = {name: header.id.decode() for name, header in zip(ids, headers, strict=True) if header}
    # git would also take an abbreviation for the name of a branch.
    return {name: full_id for name, full_id in found.items() if len(name) == 40 or full_id.startswith(name.lower())}


def full_ids(job: Job, url: str, wanted: Iterable[tuple[str]]) -> dict[tuple[str], str]:
    """Return each commit's full id, which the caller has already put in place of an abbreviated one."""
    return {(commit,): commit for (commit,) in wanted}


def read_commits(job: Job, url: str, wanted: Iterable[tuple[str]]) -> dict[tuple[str], Commit | GatewayError]:
    commits = {sha for (sha,) in wanted}
    results: dict[str, Commit | GatewayError] = {}
    with open_reader(job) as objects:
        for sha, data in objects.read(commits, MAX_FILE_BYTES, MAX_BATCH_BYTES):
            subject = f"commit {sha} of {url}"
            try:
                results[sha] = (
                    _commit(sha, data) if isinstance(data, bytes) else unread_error(subject, data, MAX_FILE_BYTES)
                )
            except (ValueError, LookupError, OverflowError, OSError):
                results[sha] = InvalidSourceData(f"{subject} cannot be read: its date or encoding is not valid")
    return {(sha,): result for sha, result in results.items()}


def _commit(sha: str, data: bytes) -> Commit:
    declared = re.search(rb"^encoding (.+)", data.partition(b"\n\n")[0], re.MULTILINE)
    encoding = declared[1].decode() if declared else "utf-8"
    header, _, message = data.decode(encoding, "replace").partition("\n\n")
    fields: dict[str, str] = {}
    for line in header.split("\n"):
        key, _, value = line.partition(" ")
        fields.setdefault(key, value)
    author, committer = (_SIGNATURE.fullmatch(fields.get(role, "")) for role in ("author", "committer"))
    if committer is None:
        raise ValueError("no committer")
    name = author[1].removesuffix("<>").strip() if author else ""
    committed_at = to_timestamp(datetime.fromtimestamp(int(committer[2]), UTC))
    return Commit(sha, name or None, message.strip(), committed_at, fields.get("parent"))
