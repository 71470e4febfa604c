"""Runs a renderer on a scratch folder, in the sandbox, with bounds on time, memory and output."""

import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.runtime.budget import Budget, TimedOut
from gateway.runtime.sandbox import Sandbox

_WATCH_MILLISECONDS = 5
_GO_ADDRESS_BYTES = 3 << 30  # what a Go program may reserve without using it
_MAX_MESSAGE_BYTES = 1 << 20
_OUT_OF_MEMORY = ("out of memory", "cannot allocate memory")  # as Go's runtime says it
_GO_CRASHED = (2, -signal.SIGABRT)  # the status of a Go program, and of a program that has loaded a Go library


@dataclass(frozen=True)
class BuildLimits:
    seconds: float = 20
    memory_bytes: int = 384 << 20
    output_bytes: int = 16 << 20


class Finished(NamedTuple):
    status: int
    output: bytes
    message: str  # from standard error, with paths that start at the scratch folder


@contextmanager
def scratch_folder(files: Mapping[str, bytes], symlinks: Mapping[str, str]) -> Iterator[Path]:
    """Write the files to a new folder. The symlinks are made last, so that nothing is written through one."""
    try:
        with tempfile.TemporaryDirectory(prefix="render-") as name:
            scratch = Path(name).resolve()
            for path in (*files, *symlinks):
                (scratch / path).parent.mkdir(parents=True, exist_ok=True)
            for path, content in files.items():
                (scratch / path).write_bytes(content)
            for path, target in symlinks.items():
                if path not in files:
                    (scratch / path).symlink_to(target)
            for path in symlinks:  # Each was followed in git. This checks that the file system takes it the same way.
                if not Path(os.path.realpath(scratch / path)).is_relative_to(scratch):
                    raise InvalidSourceData(f"the symlink {path} leads out of the repository")
            yield scratch
    except OSError as error:
        raise SourceUnavailable(f"the renderer cannot use its scratch folder: {error.strerror}") from None


@dataclass(frozen=True)
class Program:
    """A renderer, such as kustomize. `name` is used in error messages."""

    name: str
    path: str
    limits: BuildLimits
    sandbox: Sandbox
    code: Sequence[Path] = ()  # other files and folders that it runs from, such as an interpreter's library
    variables: Mapping[str, str] = field(default_factory=dict)  # added to its environment

    def run(self, arguments: Sequence[str], scratch: Path, budget: Budget) -> Finished:
        """Run the program to its end, or raise if it passes a limit or the budget is cancelled. It blocks."""
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                command = [self.path, *arguments]
                process = self.sandbox.start(command, scratch, self._environment(), output, errors, self.code)
            except OSError as error:
                raise SourceUnavailable(f"{self.path} cannot be started: {error.strerror}") from None
            try:
                self._set_kernel_limits(process.pid)
                self._watch(process, budget)
            finally:
                process.kill()
                process.wait()
            written = _read(output, self.limits.output_bytes + 1)
            message = _read(errors, _MAX_MESSAGE_BYTES).decode(errors="replace")
        if len(written) > self.limits.output_bytes:
            raise InvalidSourceData(f"{self.name}'s output is over the limit of {self.limits.output_bytes:,} bytes")
        if process.returncode in _GO_CRASHED and any(words in message for words in _OUT_OF_MEMORY):
            raise self._out_of_memory()
        return Finished(process.returncode, written, message.replace(f"{scratch}/", ""))

    def _environment(self) -> dict[str, str]:
        return {
            "PATH": os.devnull,  # so that it cannot start git, another renderer or a container
            "HOME": "/nonexistent",  # so that it finds no configuration or plugin
            "GOMAXPROCS": "1",  # Renderers work in one thread, and other cores have other apps to render.
            "GOGC": "400",  # A short run is better off with fewer collections.
            "GOMEMLIMIT": str(self.limits.memory_bytes // 2),  # From there on, Go collects garbage sooner.
            **self.variables,
        }

    def _set_kernel_limits(self, pid: int) -> None:
        """Set the limits that hold even if the gateway is too busy to watch the program, or is killed."""
        if sys.platform != "linux":
            return
        limits = {
            resource.RLIMIT_DATA: self.limits.memory_bytes,
            resource.RLIMIT_AS: self.limits.memory_bytes + _GO_ADDRESS_BYTES,
            resource.RLIMIT_FSIZE: self.limits.output_bytes + 1,
            resource.RLIMIT_CPU: int(self.limits.seconds) + 5,
            resource.RLIMIT_CORE: 0,
        }
        for kind, limit in limits.items():
            with suppress(ProcessLookupError, PermissionError):  # It has ended, or has a lower limit already.
                resource.prlimit(pid, kind, (limit, limit))

    def _watch(self, process: subprocess.Popen[bytes], budget: Budget) -> None:
        """Wait for the program's end, and raise as soon as it passes a limit.

        Its resident memory is watched because RLIMIT_DATA does not stop one large allocation: Go reserves the addresses
        first, and the kernel does not count them again when they become writable.
        """
        deadline = time.monotonic() + self.limits.seconds
        watched = psutil.Process(process.pid)
        with _poll_for_end(process) as end:
            while process.poll() is None:
                budget.check_time()
                if time.monotonic() > deadline:
                    raise TimedOut(f"{self.name} did not finish within {self.limits.seconds:g} s")
                with suppress(psutil.ZombieProcess):
                    if watched.memory_info().rss > self.limits.memory_bytes:
                        raise self._out_of_memory()
                end.poll(_WATCH_MILLISECONDS)

    def _out_of_memory(self) -> InvalidSourceData:
        return InvalidSourceData(f"{self.name} needs more than {self.limits.memory_bytes >> 20:,} MB of memory")


@contextmanager
def _poll_for_end(process: subprocess.Popen[bytes]) -> Iterator["select.poll"]:
    """Give a poll that returns as soon as the process ends. Where the system cannot tell that, it just times out."""
    end = select.poll()
    with ExitStack() as stack:
        with suppress(AttributeError, OSError):
            descriptor = os.pidfd_open(process.pid)
            stack.callback(os.close, descriptor)
            end.register(descriptor, select.POLLIN)
        yield end


def _read(file: IO[bytes], max_bytes: int) -> bytes:
    file.seek(0)
    return file.read(max_bytes)
