"""Runs `kustomize build`, or else `kubectl kustomize`, on a scratch folder, with bounds on time, memory and output."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.runtime.metrics import count_call

INSTALL_ADVICE = "put kustomize or kubectl on the PATH (https://kubectl.docs.kubernetes.io/installation/kustomize/)"
_MAX_MESSAGE_CHARACTERS = 500
_CORES = 2
# Limits are set by a shell, because Python can set them for a child only in a way that is unsafe with threads.
_WITH_LIMITS = 'ulimit -d "$1"; ulimit -f "$2"; ulimit -t "$3"; ulimit -c 0; shift 3; exec "$@"'
# From here on, a message may quote an object, a patch or a literal, any of which may be a Secret's.
_QUOTED_CONTENT = re.compile(r"(?:map)?(?<!\.)\[.*|[{`\n].*|(?<=literal source ).*|\"[^\"]*(?:\\n|: ).*", re.DOTALL)


class TimedOut(SourceUnavailable):
    """A build took too long. It may be endless, or the machine may have been busy."""


@dataclass(frozen=True)
class BuildLimits:
    seconds: float = 20
    memory_bytes: int = 384 << 20
    output_bytes: int = 16 << 20


@dataclass(frozen=True)
class Kustomize:
    command: tuple[str, str]
    limits: BuildLimits = BuildLimits()

    @classmethod
    def find(cls) -> "Kustomize | None":
        for program, verb in (("kustomize", "build"), ("kubectl", "kustomize")):
            if path := shutil.which(program):
                return cls((str(Path(path).absolute()), verb))
        return None

    @cached_property
    def version(self) -> str | None:
        """The version of kustomize, such as 5.8.1, or None if the program does not tell. The first use blocks."""
        program, verb = self.command
        arguments = ["version", "--client"] if verb == "kustomize" else ["version"]
        try:
            done = subprocess.run([program, *arguments], capture_output=True, env={}, timeout=self.limits.seconds)
        except (OSError, subprocess.TimeoutExpired):
            return None
        found = re.search(rb"(?m)^(?:Kustomize Version: )?v?(\d+\.\d+\.\d+)", done.stdout)
        return found[1].decode() if found else None

    def build(self, root: str, files: Mapping[str, bytes], symlinks: Mapping[str, str], flags: Sequence[str]) -> bytes:
        """Write the files to a new folder, build `root` within it, and return the output. It blocks."""
        succeeded = False
        try:
            with tempfile.TemporaryDirectory(prefix="kustomize-") as name:
                scratch = Path(name).resolve()
                _write(scratch, files, symlinks)
                output = self._run(scratch, root, flags)
            succeeded = True
        except OSError as error:
            raise SourceUnavailable(f"kustomize cannot use its scratch folder: {error.strerror}") from None
        finally:
            count_call("kustomize", ok=succeeded)
        return output

    def _run(self, scratch: Path, root: str, flags: Sequence[str]) -> bytes:
        limits = self.limits
        cpu_seconds = int(limits.seconds * _CORES) + 5  # This ends a build that outlives a killed gateway.
        bounds = map(str, (limits.memory_bytes // 1024, limits.output_bytes // 512 + 1, cpu_seconds))
        # With nothing on the PATH, the program cannot start git, helm or a container.
        environment = {"PATH": os.devnull, "HOME": os.devnull, "GOMAXPROCS": str(_CORES)}
        environment["GOMEMLIMIT"] = str(limits.memory_bytes // 2)  # From there on, Go collects garbage sooner.
        with tempfile.TemporaryFile(dir=scratch) as output, tempfile.TemporaryFile(dir=scratch) as errors:
            try:
                status = subprocess.run(
                    ["/bin/sh", "-c", _WITH_LIMITS, "sh", *bounds, *self.command, *flags, str(scratch / root)],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    cwd=scratch,
                    env=environment,
                    timeout=limits.seconds,
                ).returncode
            except subprocess.TimeoutExpired:
                raise TimedOut(f"kustomize did not finish within {limits.seconds:g} s") from None
            output.seek(0)
            errors.seek(0)
            built, message = output.read(limits.output_bytes + 1), errors.read(1 << 20).decode(errors="replace")
        if len(built) > limits.output_bytes:
            raise InvalidSourceData(f"kustomize's output is over the limit of {limits.output_bytes:,} bytes")
        if status:
            raise self._failure(status, message.replace(f"{scratch}/", ""))
        return built

    def _failure(self, status: int, message: str) -> InvalidSourceData | SourceUnavailable:
        if found := re.search(r"(?ms)^[Ee]rror: (.*)", message):
            cause = _QUOTED_CONTENT.sub("…", found[1].strip())
            return InvalidSourceData(f"kustomize failed: {cause[-_MAX_MESSAGE_CHARACTERS:]}")
        if re.search("out of memory|cannot allocate memory", message):
            return InvalidSourceData(f"kustomize needs more than {self.limits.memory_bytes >> 20:,} MB of memory")
        return SourceUnavailable(f"kustomize ended with status {status}")


def _write(scratch: Path, files: Mapping[str, bytes], symlinks: Mapping[str, str]) -> None:
    """Make the symlinks last, so that nothing is written through one."""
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
