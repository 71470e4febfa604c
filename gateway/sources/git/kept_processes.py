"""Keeps `git cat-file` running between jobs, since a query reads a clone in several rounds of a few objects each.

One process reads both sizes and contents, which takes git 2.36. With an older git, each job starts its own processes.
"""

import asyncio
import os
import re
import resource
import subprocess
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path

from gateway.runtime.metrics import count_call
from gateway.sources.git.disk import Clone
from gateway.sources.git.processes import Job, Lender, Pipes, end_process, exit_error

# A round reads every repository of a query before the next round begins, so each repository needs an idle process.
MAX_IDLE_PROCESSES = 320
MAX_IDLE_BYTES = 128 << 20  # A process takes 0.3 MB, and more for the objects that git caches as it reads.
MAX_BYTES_EACH = 4 << 20  # Starting a new process takes a few milliseconds.
IDLE_SECONDS = 30  # By default, a round waits up to 20 s for its slowest remote.
WAIT_SECONDS = 0.5  # for the process that another job is using, before a job starts a second one
MAX_WAITED_FOR_REQUESTS = 100  # A larger job does not take turns with other jobs.
_ASSUMED_BYTES = 8 << 20  # of a process, on a system that has no /proc
_DESCRIPTORS_EACH = 3
_SWEEP_SECONDS = 1
_BATCH_COMMAND_SINCE = (2, 36)


class _KeptProcess:
    """A `git cat-file --batch-command` that serves one job after another."""

    def __init__(self, clone: Clone, job: Job) -> None:
        self.clone, self._generation = clone, clone.generation
        self.memory_bytes, self._idle_since = 0, 0.0
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - `stop` closes it
        try:
            self._process = job.spawn(("cat-file", "--batch-command"), subprocess.PIPE, self._errors)
        except OSError:
            self._errors.close()
            raise
        assert self._process.stdin and self._process.stdout
        self._pipes = Pipes(self._process.stdin, self._process.stdout)

    @contextmanager
    def serving(self, job: Job) -> Iterator[Pipes]:
        """Give the pipes, and have the process killed if the job is. Raises GitExitError if it ends too early."""
        try:
            with job.watching(self._process):
                yield self._pipes
        except (EOFError, BrokenPipeError):
            end_process(self._process)
            raise exit_error(self._process, self._errors) from None
        self.memory_bytes, self._idle_since = _private_bytes(self._process.pid), time.monotonic()

    @property
    def is_clean(self) -> bool:
        """Tell whether the next job would see nothing of the last one, neither a reply nor a warning."""
        return not self._pipes.has_unread_output and os.fstat(self._errors.fileno()).st_size == 0

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def is_outdated(self) -> bool:
        """Tell whether it has been idle for too long, or its clone has changed. git remembers a clone's packs."""
        has_changed = self.clone.damaged or self.clone.generation != self._generation
        return has_changed or time.monotonic() >= self._idle_since + IDLE_SECONDS

    def stop(self) -> None:
        end_process(self._process)
        self._errors.close()


class KeptProcesses:
    """Lends each process to one job at a time."""

    def __init__(self) -> None:
        self._idle: list[_KeptProcess] = []  # least recently used first
        self._is_closed = False
        self._has_batch_command: bool | None = None
        self._lock, self._version_lock = threading.Lock(), threading.Lock()

    @asynccontextmanager
    async def lender_for(self, clone: Clone, request_count: int) -> AsyncIterator[Lender]:
        """Give the lender for one job, after a short wait for the clone's earlier jobs.

        The wait is on the event loop, so that it takes no thread and no job slot from other repositories. A large job
        neither waits nor is waited for, since starting another process is quicker.
        """
        async with AsyncExitStack() as turn:
            if self._has_batch_command is not False and request_count <= MAX_WAITED_FOR_REQUESTS:
                with suppress(TimeoutError):
                    async with asyncio.timeout(WAIT_SECONDS):
                        await turn.enter_async_context(clone.reading)
            yield partial(self._borrow, clone)

    @contextmanager
    def _borrow(self, clone: Clone, job: Job) -> Iterator[Pipes | None]:
        """Give the pipes of a process that reads the clone, or None if git is too old. It runs in the job's thread."""
        if not self._is_supported(job):
            yield None
            return
        process = self._take(clone)
        is_new, succeeded = process is None, False
        try:
            process = process or _KeptProcess(clone, job)
            with process.serving(job) as pipes:
                yield pipes
            succeeded = not job.is_killed
        finally:
            # A process is counted after its first job, so that the count does not move while nothing is being read.
            if is_new:
                count_call("git", ok=succeeded)
            if process and succeeded and process.is_clean and process.memory_bytes <= MAX_BYTES_EACH:
                self._keep(process)
            elif process:
                process.stop()

    async def sweep_forever(self) -> None:
        """Stop the processes that become outdated while no job comes, since they hold memory and deleted packs."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            if self._idle:
                await asyncio.to_thread(self._stop_surplus)

    def close(self) -> None:
        """Stop the idle processes, and keep none from now on. This blocks, so call it in a thread."""
        self._is_closed = True
        self._stop_surplus()

    def _is_supported(self, job: Job) -> bool:
        with self._version_lock:
            if self._has_batch_command is None:
                version = tuple(map(int, re.findall(rb"[0-9]+", job.run("version"))[:2]))
                self._has_batch_command = version >= _BATCH_COMMAND_SINCE
            return self._has_batch_command

    def _take(self, clone: Clone) -> _KeptProcess | None:
        with self._lock:
            for process in [each for each in reversed(self._idle) if each.clone is clone]:
                self._idle.remove(process)
                # The failure of a process that was killed while idle would be taken for damage to the clone.
                if process.is_running and not process.is_outdated:
                    return process
                process.stop()
        return None

    def _keep(self, process: _KeptProcess) -> None:
        with self._lock:
            self._idle.append(process)
        self._stop_surplus()

    def _stop_surplus(self) -> None:
        """Stop the outdated processes, and then the least recently used until the rest are within the limits."""
        with self._lock:
            for process in [each for each in self._idle if each.is_outdated]:
                self._idle.remove(process)
                process.stop()
            max_idle = 0 if self._is_closed else _max_idle_processes()
            while len(self._idle) > max_idle or sum(each.memory_bytes for each in self._idle) > MAX_IDLE_BYTES:
                self._idle.pop(0).stop()


def _max_idle_processes() -> int:
    """Return how many processes may be idle. They get at most a quarter of the files that the gateway may open."""
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(MAX_IDLE_PROCESSES, open_files // 4 // _DESCRIPTORS_EACH)


def _private_bytes(pid: int) -> int:
    """Return a process's resident memory without its mapped files, which the system can drop at any time."""
    try:
        _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
    except OSError:
        return _ASSUMED_BYTES
    return (resident - shared) * resource.getpagesize()
