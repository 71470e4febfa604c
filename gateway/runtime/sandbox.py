"""Starts a program in Linux's sandbox, which needs no privilege: Landlock for files, and seccomp for the network.

Both restrict the calling thread and whatever it starts, for good. So each program is started by a thread of its own,
which then ends.
"""

import errno
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, TypeVar

import seccompy
from py_landlock import AccessFs, Landlock, LandlockError

T = TypeVar("T")

_LIBRARY_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store")  # for the dynamic loader and libc
_NETWORK_CALLS = ("socket", "io_uring_setup")  # io_uring can open a socket without the first


@dataclass(frozen=True)
class Sandbox:
    confines_files: bool
    closes_network: bool

    @staticmethod
    @cache
    def of_this_kernel() -> "Sandbox":
        """Find out by trying, since a container's own filter can refuse what the kernel offers."""
        return Sandbox(_succeeds(lambda: Landlock(strict=False).apply()), _succeeds(_close_network))

    def start(
        self,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        output: IO[bytes],
        errors: IO[bytes],
        code: Sequence[Path] = (),
    ) -> subprocess.Popen[bytes]:
        """Start a program in `folder`. It can read only that and its own code, and write only its two outputs.

        `code` has the files and folders of its code besides the program and the system's libraries.
        """

        def confine_and_start() -> subprocess.Popen[bytes]:
            with Path(os.devnull).open("rb") as nothing:
                if self.confines_files:
                    _confine_files(Path(command[0]), folder, code)
                if self.closes_network:
                    _close_network()
                return subprocess.Popen(
                    command, stdin=nothing, stdout=output, stderr=errors, cwd=folder, env=environment
                )

        return _in_own_thread(confine_and_start)


def _confine_files(program: Path, folder: Path, code: Sequence[Path]) -> None:
    executable = [program.resolve(strict=True), *filter(Path.exists, map(Path, _LIBRARY_FOLDERS))]
    rules = Landlock(strict=False)
    rules.allow_read(folder, *filter(Path.is_dir, code))
    rules.add_path_rule(*executable, access=AccessFs.READ_FILE | AccessFs.EXECUTE)
    for file in filter(Path.is_file, code):
        rules.add_path_rule(file, access=AccessFs.READ_FILE)
    rules.apply()


def _close_network() -> None:
    rules = seccompy.Filter(default=seccompy.Action.ALLOW)
    for call in _NETWORK_CALLS:
        rules.errno(call, errno.EACCES)
    rules.load()


def _succeeds(restrict: Callable[[], None]) -> bool:
    try:
        _in_own_thread(restrict)
    except (LandlockError, OSError):
        return False
    return True


def _in_own_thread(work: Callable[[], T]) -> T:
    with ThreadPoolExecutor(1, "sandbox") as thread:
        return thread.submit(work).result()
