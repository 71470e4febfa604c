"""Runs git processes, a few at once, under a deadline and off the event loop.

Processes are started and read in threads, because uvloop would fork, which stalls the loop with a large fleet.
"""

import asyncio
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

from gateway.runtime.metrics import count_call
from gateway.sources.git.slots import MAX_NETWORK_JOBS

T = TypeVar("T")

LOCAL_JOBS = 4
_MAX_OUTPUT_BYTES = 128 << 20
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


class Job:
    """The processes of one piece of work. Only `kill` is called from outside its thread."""

    def __init__(self, git_dir: Path, held: tuple[int, ...]) -> None:
        self.git_dir, self._held = git_dir, held
        self._running: set[subprocess.Popen[bytes]] = set()
        self._killed = False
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
            with tempfile.TemporaryFile() as errors:
                process = subprocess.Popen(
                    ["git", f"--git-dir={self.git_dir}", *arguments],
                    bufsize=_PIPE_BYTES,
                    stdin=stdin or subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env=env or environment({}, ()),
                    start_new_session=True,  # so its children can be killed with it, and it cannot prompt
                    pass_fds=self._held,
                )
                feed, cut_short = stdin or process.stdin, False
                assert feed and process.stdout
                pipes = Pipes(feed, process.stdout)
                try:
                    with self._watching(process):
                        yield pipes
                        feed.close()
                        pipes.status = process.wait()
                except (EOFError, BrokenPipeError):
                    cut_short = True
                if cut_short or pipes.status not in (0, ok):
                    errors.seek(0)
                    stderr_text = errors.read(65536).decode(errors="replace").strip()
                    raise GitExitError(stderr_text or f"git ended with status {process.returncode}")
                succeeded = True
        finally:
            count_call("git", ok=succeeded)

    @contextmanager
    def _watching(self, process: subprocess.Popen[bytes]) -> Iterator[None]:
        with self._lock:
            self._running.add(process)
            if self._killed:
                _kill_group(process)
        try:
            yield
        finally:
            with self._lock:
                self._running.remove(process)
                _kill_group(process)
            with suppress(BrokenPipeError), process:  # closes the pipes, and reaps
                pass

    def kill(self) -> None:
        with self._lock:
            self._killed = True
            for process in self._running:
                _kill_group(process)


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

    async def run(self, git_dir: Path, work: Callable[[Job], T], *, network: bool = False, seconds: float = 0) -> T:
        """Run `work` under the timeout. Raises GitError. Its processes have ended before this returns or raises."""
        seconds = min(seconds or self._timeout, self._timeout)
        async with nullcontext() if network else self._local:
            job = Job(git_dir, self.held)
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
