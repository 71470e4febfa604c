"""Finds gojsonnet, and runs it in a child process, since an evaluation in a thread could not be bounded or stopped."""

import importlib.metadata
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from gateway.errors import SourceUnavailable
from gateway.render.jsonnet.settings import Variable
from gateway.render.programs import BuildLimits, Program, scratch_folder
from gateway.runtime.budget import Budget
from gateway.runtime.metrics import count_call
from gateway.runtime.sandbox import Sandbox

INSTALL_ADVICE = "install the gateway with its jsonnet extra: pip install '.[jsonnet]'"
_SCRIPT = Path(__file__).with_name("child.py")
_REQUEST = "request.json"
_ISOLATED = ("-I", "-S", "-B", "-X", "utf8")  # no site-packages and no cached bytecode


class Evaluated(msgspec.Struct):
    outputs: list[str]  # the JSON of each entry, up to the one that failed
    read: list[str]  # the names of the files that were used
    error: str | None  # as Jsonnet words it, so it may quote a secret


@dataclass(frozen=True)
class Jsonnet:
    module: str  # the path of gojsonnet's extension module, which the gateway's own process never loads
    limits: BuildLimits = field(default_factory=BuildLimits)
    sandbox: Sandbox = field(default_factory=Sandbox.of_this_kernel)

    @classmethod
    def find(cls) -> "Jsonnet | None":
        spec = importlib.util.find_spec("_gojsonnet")
        return cls(spec.origin) if spec and spec.origin else None

    @property
    def version(self) -> str:
        return importlib.metadata.version("gojsonnet")

    def evaluate(
        self,
        entries: Sequence[str],
        files: Mapping[str, bytes],
        imports: Mapping[str, Mapping[str, str]],
        tlas: Sequence[Variable],
        ext_vars: Sequence[Variable],
        budget: Budget,
    ) -> Evaluated:
        """Evaluate the files that `entries` names. `imports` is as `ImportGraph.found`. It blocks."""
        stored_as = {name: str(number) for number, name in enumerate(files)}
        request = {
            "entries": entries,
            "files": stored_as,
            "imports": imports,
            "tlas": _as_code(tlas),
            "ext_vars": _as_code(ext_vars),
        }
        written = {stored_as[name]: content for name, content in files.items()}
        with scratch_folder(written | {_REQUEST: msgspec.json.encode(request)}, {}) as scratch:
            finished = self._program.run([*_ISOLATED, str(_SCRIPT), self.module, _REQUEST], scratch, budget)
        count_call("jsonnet", ok=not finished.status)
        if finished.status:
            raise SourceUnavailable(f"jsonnet ended with status {finished.status}")
        return msgspec.json.decode(finished.output, type=Evaluated)

    @property
    def _program(self) -> Program:
        python = (Path(sys.base_prefix, "lib"), Path(sys.base_prefix, sys.platlibdir), Path(sys.prefix, "pyvenv.cfg"))
        code = (*python, Path("/etc/ld.so.cache"), _SCRIPT, Path(self.module))
        return Program("jsonnet", sys.executable, self.limits, self.sandbox, code)


def _as_code(variables: Sequence[Variable]) -> dict[str, str]:
    """Give each variable as code, so that the last of a name wins whether it is a string or not, as in Argo CD."""
    return {each.name: each.value if each.code else msgspec.json.encode(each.value).decode() for each in variables}
