"""Runs git processes, a few at once, under a deadline and off the event loop.

Processes are started and read in threads, because uvloop would fork, which stalls the loop with a large fleet.
"""

import asyncio
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

from gateway.runtime.metrics import count_call
from gateway.sources.git.slots import MAX_NETWORK_JOBS

T = TypeVar("T")

LOCAL_JOBS = 4
_MAX_OUTPUT_BYTES = 128 << 20
_MAX_STDERR_BYTES = 16 << 20
_MAX_MESSAGE_BYTES = 1 << 16
# What `git fetch --progress` prints when all is well: counters, the remote's totals, and the refs that it has updated.
_PROGRESS_LINE = re.compile(rb"(remote: )?[A-Z][a-z]+( [a-z]+)+: +\d+(%|,| *$)|remote: Total \d|From | [ *+t=-] \S")
# After each read, a thread waits up to 5 ms for the interpreter while the event loop is busy. So a read takes all that
# the pipe holds.
_PIPE_BYTES = 1 << 16
# Only these GIT_ variables are inherited. Others could point git at another repository, or make it print credentials.
_INHERITED = ("GIT_CONFIG_", "GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_", "GIT_EXEC_PATH")
_FIXED = {
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_FLUSH": "1",
}
_CONFIG = (("core.hooksPath", os.devnull), ("core.fsmonitor", "false"), ("gc.auto", "0"), ("maintenance.auto", "false"))


class GitError(Exception):
    """A git process failed. The message may hold credentials, so show it only through `GitAuth.explain`."""


class GitExitError(GitError):
    """git ran and failed, as opposed to being stopped or not starting."""


def environment(variables: Mapping[str, str], config: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Build git's environment. Configuration goes in it too, because other users can read a command line."""
    env = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name.startswith(_INHERITED)}
    count = int(env.get("GIT_CONFIG_COUNT") or 0)
    for key, value in (*_CONFIG, *config):
        env[f"GIT_CONFIG_KEY_{count}"], env[f"GIT_CONFIG_VALUE_{count}"] = key, value
        count += 1
    return env | _FIXED | dict(variables) | {"GIT_CONFIG_COUNT": str(count)}


@dataclass
class Pipes:
    input: IO[bytes]
    output: IO[bytes]
    status: int = 0  # set once the process has ended
    has_unread_output: bool = False  # set by whoever sends requests, until it has read every reply


# Gives a job the pipes of a `git cat-file --batch-command` that outlives the job, or None if there can be none.
Lender = Callable[["Job"], AbstractContextManager[Pipes | None]]


class Job:
    """The processes of one piece of work. Only `kill` and `stderr_size` are called from outside its thread."""

    def __init__(self, git_dir: Path, held: tuple[int, ...], lender: Lender | None = None) -> None:
        self.git_dir, self._held, self._lender = git_dir, held, lender
        self._running: set[subprocess.Popen[bytes]] = set()
        self._stderr: IO[bytes] | None = None  # of the command that is running
        self.is_killed = False
        self._lock = threading.Lock()

    def run(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, ok: int = 0) -> bytes:
        """Run one command and return its output. `ok` is an exit status to accept besides 0."""
        with tempfile.TemporaryFile() as feed:
            feed.write(stdin)
            feed.seek(0)
            with self.start(*arguments, stdin=feed, env=env, ok=ok) as pipes:
                output = pipes.output.read(_MAX_OUTPUT_BYTES + 1)
                if len(output) > _MAX_OUTPUT_BYTES:
                    raise GitError(f"git's answer is over {_MAX_OUTPUT_BYTES >> 20} MB")
        return output

    @contextmanager
    def start(
        self, *arguments: str, stdin: IO[bytes] | None = None, env: Mapping[str, str] | None = None, ok: int = 0
    ) -> Iterator[Pipes]:
        """Start a command and give its pipes. On leaving, wait for it, and raise GitExitError if it failed."""
        succeeded = False
        try:
            with self._capturing_stderr() as errors:
                process = self.spawn(arguments, stdin or subprocess.PIPE, errors, env)
                feed, cut_short = stdin or process.stdin, False
                assert feed and process.stdout
                pipes = Pipes(feed, process.stdout)
                try:
                    with self.watching(process):
                        yield pipes
                        feed.close()
                        pipes.status = process.wait()
                except (EOFError, BrokenPipeError):
                    cut_short = True
                finally:
                    end_process(process)
                if cut_short or pipes.status not in (0, ok):
                    raise exit_error(process, errors)
                succeeded = True
        finally:
            count_call("git", ok=succeeded)

    @contextmanager
    def _capturing_stderr(self) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile() as errors:
            self._stderr = errors
            try:
                yield errors
            finally:
                with self._lock:
                    self._stderr = None

    def stderr_size(self) -> int:
        """Return how many bytes the running command has written to stderr, where git reports its progress."""
        with self._lock:
            return os.fstat(self._stderr.fileno()).st_size if self._stderr else 0

    def borrow_reader(self) -> AbstractContextManager[Pipes | None]:
        """Give the pipes of a running `git cat-file --batch-command`, or None if the job must start its own readers."""
        return self._lender(self) if self._lender else nullcontext()

    def spawn(
        self, arguments: Sequence[str], stdin: IO[bytes] | int, errors: IO[bytes], env: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        """Start a process. The caller must watch it, end it and count it, as `start` does."""
        return subprocess.Popen(
            ["git", f"--git-dir={self.git_dir}", *arguments],
            bufsize=_PIPE_BYTES,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=env or environment({}, ()),
            start_new_session=True,  # so its children can be killed with it, and it cannot prompt
            pass_fds=self._held,
        )

    @contextmanager
    def watching(self, process: subprocess.Popen[bytes]) -> Iterator[None]:
        """Have the process killed if the job is killed before the block ends."""
        with self._lock:
            self._running.add(process)
            if self.is_killed:
                _kill_group(process)
        try:
            yield
        finally:
            with self._lock:
                self._running.remove(process)

    def kill(self) -> None:
        with self._lock:
            self.is_killed = True
            for process in self._running:
                _kill_group(process)


def end_process(process: subprocess.Popen[bytes]) -> None:
    """Kill a process that no job is watching, close its pipes and reap it."""
    _kill_group(process)
    with suppress(BrokenPipeError), process:
        pass


def exit_error(process: subprocess.Popen[bytes], errors: IO[bytes]) -> GitExitError:
    errors.seek(0)
    lines = [line for line in errors.read(_MAX_STDERR_BYTES).splitlines() if not _PROGRESS_LINE.match(line)]
    stderr_text = b"\n".join(lines)[:_MAX_MESSAGE_BYTES].decode(errors="replace").strip()
    return GitExitError(stderr_text or f"git ended with status {process.returncode}")


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:  # once it is reaped, its id may belong to another process
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


class Runner:
    """Runs jobs in threads. Local jobs queue here, apart from network jobs, which queue in NetworkSlots."""

    def __init__(self, timeout_seconds: float) -> None:
        self.held: tuple[int, ...] = ()  # descriptors that every process inherits
        self._timeout = timeout_seconds
        self._threads = ThreadPoolExecutor(LOCAL_JOBS + MAX_NETWORK_JOBS, thread_name_prefix="git")
        self._local = asyncio.Semaphore(LOCAL_JOBS)

    async def run(
        self,
        git_dir: Path,
        work: Callable[[Job], T],
        *,
        network: bool = False,
        seconds: float = 0,
        lender: Lender | None = None,
    ) -> T:
        """Run `work` for up to `seconds`, or else the usual timeout. Raises GitError.

        Its processes have ended, or are back with the `lender`, before this returns or raises.
        """
        seconds = seconds or self._timeout
        async with nullcontext() if network else self._local:
            job = Job(git_dir, self.held, lender)
            result = asyncio.get_running_loop().run_in_executor(self._threads, work, job)
            result.add_done_callback(lambda done: done.cancelled() or done.exception())
            try:
                in_time, _ = await asyncio.wait([result], timeout=seconds)
            finally:
                if not result.done():
                    job.kill()
                    await asyncio.wait([result])
        if not in_time:
            raise GitError(f"git did not finish within {seconds:g} s")
        try:
            return result.result()
        except OSError as error:
            missing = isinstance(error, FileNotFoundError) and error.filename == "git"
            raise GitError("the git program is not installed" if missing else str(error.strerror)) from None

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
