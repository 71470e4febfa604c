"""Runs `kustomize build`, or else `kubectl kustomize`, on a scratch folder."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gateway.errors import GatewayError, InvalidSourceData, SourceUnavailable
from gateway.render.programs import BuildLimits as BuildLimits
from gateway.render.programs import Finished, Program, scratch_folder
from gateway.runtime.budget import Budget
from gateway.runtime.metrics import count_call
from gateway.runtime.sandbox import Sandbox

INSTALL_ADVICE = "put kustomize or kubectl on the PATH (https://kubectl.docs.kubernetes.io/installation/kustomize/)"
_MAX_MESSAGE_CHARACTERS = 500
# From here on, a message may quote an object, a patch, a literal or a YAML alias, any of which may be a Secret's.
_QUOTED_CONTENT = re.compile(
    r"(?:map)?(?<!\.)\[.*|[{`\n].*|(?<=literal source ).*|(?<=anchor )\\*'.*|\"[^\"]*(?:\\n|: ).*", re.DOTALL
)
# Some builds of kubectl log the error: on one line as a Go string, or on several that each start with a tab.
_LOGGED_ERROR = re.compile(r'"command failed" err=(?:"(?P<quoted>(?:[^"\\]|\\.)*)|<(?P<lines>(?:\n\t.*)+))')
_ESCAPES = {'\\"': '"', "\\\\": "\\"}


@dataclass(frozen=True)
class Kustomize:
    command: tuple[str, str]
    limits: BuildLimits = field(default_factory=BuildLimits)
    sandbox: Sandbox = field(default_factory=Sandbox.of_this_kernel)

    @classmethod
    def find(cls) -> "Kustomize | None":
        for program, verb in (("kustomize", "build"), ("kubectl", "kustomize")):
            if path := shutil.which(program):
                return cls((str(Path(path).absolute()), verb))
        return None

    @cached_property
    def version(self) -> str | None:
        """The version of kustomize, such as 5.8.1, or None if the program does not tell. The first use blocks."""
        arguments = ["version", "--client"] if self.command[1] == "kustomize" else ["version"]
        try:
            with scratch_folder({}, {}) as scratch:
                finished = self._program.run(arguments, scratch, Budget())
        except GatewayError:
            return None
        found = re.search(rb"(?m)^(?:Kustomize Version: )?v?(\d+\.\d+\.\d+)", finished.output)
        return found[1].decode() if found else None

    @property
    def _program(self) -> Program:
        return Program("kustomize", self.command[0], self.limits, self.sandbox)

    def build(
        self, root: str, files: Mapping[str, bytes], symlinks: Mapping[str, str], flags: Sequence[str], budget: Budget
    ) -> bytes:
        """Write the files to a new folder, build `root` within it, and return the output. It blocks."""
        try:
            with scratch_folder(files, symlinks) as scratch:
                finished = self._program.run([self.command[1], *flags, str(scratch / root)], scratch, budget)
            if finished.status:
                raise _failure(finished)
        except GatewayError:
            count_call("kustomize", ok=False)
            raise
        count_call("kustomize", ok=True)
        return finished.output


def _error_in(message: str) -> str | None:
    """Return the error that the program printed, without the form that it was printed in."""
    if found := re.search(r"(?ms)^[Ee]rror: (.*)", message):
        return found[1]
    if logged := _LOGGED_ERROR.search(message):
        if logged["lines"]:
            return logged["lines"].replace("\n\t", "\n")
        return re.sub(r"\\.", lambda escape: _ESCAPES.get(escape[0], escape[0]), logged["quoted"])
    return None


def _failure(finished: Finished) -> GatewayError:
    if error := _error_in(finished.message):
        cause = _QUOTED_CONTENT.sub("…", error.strip())
        return InvalidSourceData(f"kustomize failed: {cause[-_MAX_MESSAGE_CHARACTERS:]}")
    return SourceUnavailable(f"kustomize ended with status {finished.status}")
