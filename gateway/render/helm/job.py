"""Renders a chart with the right Helm, and says where the result may differ from Argo CD's."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gateway.errors import InvalidSourceData
from gateway.model.capabilities import UNKNOWN_CAPABILITIES, Capabilities
from gateway.render.helm.archives import CHART_FOLDER
from gateway.render.helm.command import VALUES_FOLDER
from gateway.render.helm.generated import GENERATED, without_generated
from gateway.render.helm.prepared import documents_in
from gateway.render.helm.program import INSTALL_ADVICE, Helm, Helms
from gateway.render.helm.templates import needs_of, with_later_clock
from gateway.render.helm.versions import ASSUMED_HELM, HelmVersion
from gateway.render.manifests.objects import SharedObjects, manifests_of, secrets_in
from gateway.render.manifests.records import Manifests
from gateway.render.renderers import Renderers
from gateway.runtime.budget import Budget
from gateway.values.masking import Masker
from gateway.values.parsing import Values

ASSUMED_KUBE_VERSION = "1.34.0"

_ARCHIVE = "chart.tgz"
_MAX_MESSAGE_CHARACTERS = 700
_BLOCK_START = re.compile(rb"\s[|>]")  # Only Helm 4 gives such a text the final newline that its file lacks.


@dataclass(frozen=True, repr=False)
class HelmOutput:
    """What Helm rendered, not yet masked, with what masking needs."""

    documents: list[Values] | None  # None if it could not be rendered
    reasons: tuple[str, ...]
    given: list[Any] = field(default_factory=list)  # the values
    plain_texts: Iterable[str] = ()  # can be read once
    shared: SharedObjects = field(default_factory=dict)  # those of the documents and values that other apps have too
    from_cluster: tuple[str, ...] = ()  # names what the chart reads of its cluster


@dataclass(frozen=True)
class HelmJob:
    arguments: tuple[str, ...]
    written: dict[str, bytes]
    parameters: Values
    release: tuple[str, str]  # its name and namespace
    capabilities: Capabilities
    shipped_version: HelmVersion | None  # by the plane's Argo CD; None if its release is not known
    own_capabilities: Capabilities = UNKNOWN_CAPABILITIES  # the part of `capabilities` that the app sets itself

    def render(self, contents: dict[str, bytes], renderers: Renderers, masker: Masker, budget: Budget) -> Manifests:
        output = self.run(contents, renderers, masker, budget)
        if output.documents is None:
            return Manifests(reasons=output.reasons)
        manifests = manifests_of(output.documents, masker, budget, output.given, output.plain_texts, output.shared)
        return replace(manifests, reasons=output.reasons, taken_from_today=output.from_cluster)

    def run(self, contents: dict[str, bytes], renderers: Renderers, masker: Masker, budget: Budget) -> HelmOutput:
        programs = renderers.helms.by_major_version()
        if not programs:
            return HelmOutput(None, (f"the gateway cannot render Helm charts: {INSTALL_ADVICE}",))
        rendering = _Rendering(self, contents | self.written, renderers.helms, masker, budget)
        guesses = tuple(rendering.guesses())
        try:
            documents = rendering.run(programs, renderers.helms.chosen_version or self.shipped_version)
        except InvalidSourceData as error:
            secrets = secrets_in(rendering.given, masker, budget, rendering.plain_texts())
            message = masker.mask(secrets.mask(str(error)))[:_MAX_MESSAGE_CHARACTERS]
            refuses_guess = self.capabilities.kube_version is None and "requires kubeVersion" in message
            if guesses or refuses_guess:
                return HelmOutput(None, (message, *guesses))  # Argo CD, which need not guess, may well succeed.
            raise InvalidSourceData(message) from None
        reasons = (*guesses, *rendering.doubts)
        from_cluster = tuple(rendering.from_cluster())
        return HelmOutput(documents, reasons, rendering.given, rendering.plain_texts(), rendering.shared, from_cluster)


class _Rendering:
    """The runs of Helm for one job. Most charts need only one."""

    def __init__(self, job: HelmJob, files: dict[str, bytes], helms: Helms, masker: Masker, budget: Budget) -> None:
        self._job, self._parser, self._masker, self._budget = job, helms.parser, masker, budget
        chart_files = {name: content for name, content in files.items() if name.startswith(f"{CHART_FOLDER}/")}
        self._chart = chart = helms.charts.get(chart_files, masker, budget)
        self._passed = {name: content for name, content in files.items() if name not in chart_files}
        arguments = (argument.encode(errors="replace") for argument in job.arguments)
        self._own_needs = needs_of([*self._passed.values(), *arguments])
        self._needs = chart.needs | self._own_needs
        own_texts = [content for name, content in self._passed.items() if name.startswith(f"{VALUES_FOLDER}/")]
        self._value_texts = [*chart.default_texts, *own_texts]
        self._value_files = [*chart.defaults, *(documents_in(text, budget) for text in own_texts)]
        self.given: list[Any] = [job.parameters, *(document for file in self._value_files for document in file)]
        self.doubts: list[str] = []
        self.shared = dict(chart.shared)

    def guesses(self) -> Iterator[str]:
        """Say what the chart reads although it is not known."""
        capabilities = self._job.capabilities
        if self._needs.kube_version and capabilities.kube_version is None:
            yield f"the chart reads the cluster's version, which is not known, so {ASSUMED_KUBE_VERSION} was assumed"
        if self._needs.api_versions and capabilities.api_versions is None:
            yield "the chart reads the cluster's APIs, which are not known, so only Helm's built-in ones were assumed"
        if self._needs.namespace and not self._job.release[1]:
            yield "the chart reads its namespace, and none is set. `default` was assumed, but it may be Argo CD's own"

    def from_cluster(self) -> Iterator[str]:
        """Name what the chart reads of its cluster, where that is known and the app does not set it."""
        given, own = self._job.capabilities, self._job.own_capabilities
        if self._needs.kube_version and given.kube_version and not own.kube_version:
            yield "the cluster's version"
        if self._needs.api_versions and given.api_versions and not own.api_versions:
            yield "the cluster's APIs"

    def plain_texts(self) -> Iterator[str]:
        """Yield the texts from which a template takes words that are no secret. They are made only if they are read."""
        yield from (*self._job.release, self._job.capabilities.kube_version or "", "Helm", GENERATED)
        yield from self._chart.plain_texts(set(self._passed.values()), self._budget)

    def run(self, programs: dict[HelmVersion, Helm], wanted: HelmVersion | None) -> list[Values]:
        """Render with the wanted Helm, which is None if it is not known, or else with the one that there is."""
        preferred = wanted or ASSUMED_HELM
        used = preferred if preferred in programs else next(iter(programs))
        documents = self._stable_documents(programs[used])
        if used == wanted or not self._helms_may_differ():
            return documents
        if wanted:
            self.doubts.append(f"Argo CD runs Helm {wanted} and the gateway has Helm {used}, which may differ here")
        elif len(programs) == 1 or not self._renders_the_same(programs[4], documents):
            unknown = "Argo CD's release is not known, and Helm 3 and 4 may differ here"
            self.doubts.append(f"{unknown}. Helm {used} was used; --helm-version settles it")
        return documents

    def _helms_may_differ(self) -> bool:
        """Tell whether the input has something that Helm 3 and 4 treat differently."""
        has_several_documents = any(len(file) > 1 for file in self._value_files)
        may_end_in_a_block = any(not text.endswith(b"\n") and _BLOCK_START.search(text) for text in self._value_texts)
        return self._needs.helm_version or has_several_documents or may_end_in_a_block or _has_null(self.given)

    def _renders_the_same(self, program: Helm, documents: list[Values]) -> bool:
        try:
            return self._stable_documents(program) == documents
        except InvalidSourceData:
            return False

    def _stable_documents(self, program: Helm) -> list[Values]:
        """Render the objects, with a placeholder for whatever differs from one render to the next."""
        chart = self._chart
        if (steady_output := self._steady_output(program)) is not None:
            return self._parsed(steady_output)
        output = self._output(program, chart.archive, self._passed)
        documents = self._parsed(output)
        if not self._needs.varies:
            return documents
        later_files = {name: with_later_clock(text) for name, text in self._passed.items()}
        later_output = self._output(program, chart.later_archive, later_files)
        chart.has_varied = True
        if later_output == output:
            return documents
        if self._needs.salts:
            self.doubts.append("the chart may hash or encrypt a value with a random salt, which hides a change of it")
        later_documents = self._parsed(later_output)
        if len(later_documents) != len(documents):
            self.doubts.append("the chart renders other objects each time")
            return documents
        return list(map(without_generated, documents, later_documents))

    def _steady_output(self, program: Helm) -> bytes | None:
        """Return the output if one render shows that the chart's varying functions are not called."""
        chart = self._chart
        if not chart.needs.varies or self._own_needs.varies or chart.has_varied or not chart.steady_archive:
            return None
        try:
            return self._output(program, chart.steady_archive, self._passed)
        except InvalidSourceData:
            return None

    def _output(self, program: Helm, archive: bytes, passed: dict[str, bytes]) -> bytes:
        capabilities = self._job.capabilities
        arguments = [f"./{_ARCHIVE}", *self._job.arguments]
        arguments.append(f"--kube-version={capabilities.kube_version or ASSUMED_KUBE_VERSION}")
        arguments += (f"--api-versions={each}" for each in capabilities.api_versions or ())
        if not self._chart.can_be_validated:
            arguments.append("--skip-schema-validation")
        return program.template(arguments, passed | {_ARCHIVE: archive}, self._budget)

    def _parsed(self, output: bytes) -> list[Values]:
        self._budget.start_over()  # The output has the same values again.
        documents, shared = self._parser.parse(output, self._masker, self._budget)
        self.shared |= shared
        return documents


def _has_null(value: Any) -> bool:
    if type(value) is dict:
        return any(map(_has_null, value.values()))
    return any(map(_has_null, value)) if type(value) is list else value is None
