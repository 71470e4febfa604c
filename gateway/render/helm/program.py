"""Finds the installed Helms, and runs `helm template` on a scratch folder."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gateway.errors import GatewayError, InvalidSourceData, SourceUnavailable
from gateway.render.helm.outputs import OutputParser
from gateway.render.helm.prepared import PreparedCharts
from gateway.render.helm.versions import HelmVersion
from gateway.render.programs import BuildLimits, Finished, Program, scratch_folder
from gateway.runtime.budget import Budget
from gateway.runtime.metrics import count_call
from gateway.runtime.sandbox import Sandbox

INSTALL_ADVICE = "put helm on the PATH, or helm3 and helm4 to have both (https://helm.sh/docs/intro/install/)"
_PROGRAM_NAMES = ("helm3", "helm4", "helm")
_MAJOR_VERSIONS: dict[str, HelmVersion] = {"3": 3, "4": 4}
# At each start Helm parses kubectl's help texts, which it never shows, in the user's language. The English ones take a
# third of a small chart's render, and the French ones are few. Helm's own messages and output do not change.
_QUICK_START = {"LANG": "fr_FR.UTF-8"}
_ERROR = re.compile(r"^Error: (.*?)(?:\s*Use --debug flag.*)?\Z", re.MULTILINE | re.DOTALL)
# From here on, a message quotes the text that a template made, which may be a Secret's.
_QUOTED_CONTENT = re.compile(r"map\[.*|(?<=anchor )'.*|(?<=cannot decode ).*", re.DOTALL)


@dataclass(frozen=True)
class Helm:
    path: str
    limits: BuildLimits = field(default_factory=BuildLimits)
    sandbox: Sandbox = field(default_factory=Sandbox.of_this_kernel)

    @cached_property
    def version(self) -> str:
        """The version, such as 3.19.4. The first use blocks, and raises if the program does not tell it."""
        with scratch_folder({}, {}) as scratch:
            finished = self._program.run(["version", "--short"], scratch, Budget())
        found = re.match(rb"v?(\d+\.\d+[.\d]*)", finished.output)
        if found is None:
            raise SourceUnavailable(f"{self.path} does not tell its version. It must be Helm itself, not a script")
        return found[1].decode()

    @property
    def major_version(self) -> HelmVersion | None:
        return _MAJOR_VERSIONS.get(self.version.partition(".")[0])

    @property
    def _program(self) -> Program:
        return Program("helm", self.path, self.limits, self.sandbox, variables=_QUICK_START)

    def template(self, arguments: Sequence[str], files: Mapping[str, bytes], budget: Budget) -> bytes:
        """Write the files to a new folder, run `helm template` there, and return the output. It blocks."""
        try:
            with scratch_folder(files, {}) as scratch:
                finished = self._program.run(["template", *arguments], scratch, budget)
            if finished.status:
                raise _failure(finished)
        except GatewayError:
            count_call("helm", ok=False)
            raise
        count_call("helm", ok=True)
        return finished.output


@dataclass(frozen=True)
class Helms:
    programs: tuple[Helm, ...] = ()
    chosen_version: HelmVersion | None = None  # overrides the version that each plane's Argo CD ships
    parser: OutputParser = field(default_factory=OutputParser, compare=False)
    charts: PreparedCharts = field(default_factory=PreparedCharts, compare=False)

    @classmethod
    def find(cls, chosen_version: HelmVersion | None = None) -> "Helms":
        paths = filter(None, map(shutil.which, _PROGRAM_NAMES))
        return cls(tuple(Helm(str(Path(path).absolute())) for path in paths), chosen_version)

    def by_major_version(self) -> dict[HelmVersion, Helm]:
        """Return the first program of each major version. The first use blocks."""
        return {major: program for program in reversed(self.programs) if (major := program.major_version)}


def _failure(finished: Finished) -> GatewayError:
    if error := _ERROR.search(finished.message):
        return InvalidSourceData(f"helm failed: {_QUOTED_CONTENT.sub('…', error[1].strip())}")
    return SourceUnavailable(f"helm ended with status {finished.status}")
