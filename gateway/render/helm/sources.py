"""Finds the sources of an app that Helm renders, and the settings of each."""

import posixpath
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.semver import is_fixed_revision
from gateway.formats.urls import normalize_repo_url, without_credentials
from gateway.model.argocd_settings import Answer
from gateway.model.metadata import WireStruct
from gateway.model.releases import REPEATED_VALUE_FILES_ARE_SKIPPED, VALUE_FILE_GLOBS, release_doubt
from gateway.model.sources import PinnedSource, Source
from gateway.render.batch_files import BatchFileReader, RepoAtCommit
from gateway.render.helm.packages import PackageAccess, PackageRead, read_package
from gateway.render.helm.results import IncompleteReason
from gateway.render.helm.submodules import submodule_reason
from gateway.render.helm.versions import HelmVersion
from gateway.render.request import RenderRequest
from gateway.render.source_types import (
    SourceType,
    declared_type,
    detect_tool,
    known_type,
    read_source_folder,
    resolve_repo_path,
    tree_of,
)
from gateway.render.unsupported import doubts_about
from gateway.render.variables import expand_variables, uses_project_name
from gateway.sources.git import InSubmodule
from gateway.values.parsing import Values

IS_GLOB = re.compile(r"[*?\[]")

_NO_PACKAGE = PackageRead(None)
_LOST_NULLS = IncompleteReason(
    "Argo CD drops the nulls of valuesObject from its history, so a deleted key may be shown", "nulls"
)


class Parameter(WireStruct):
    name: str | None = None
    value: str | None = None
    path: str | None = None
    force_string: bool | None = None


class HelmSettings(WireStruct):
    value_files: list[str] | None = None
    ignore_missing_value_files: bool | None = None
    values: str | None = None
    values_object: Any = None
    parameters: list[Parameter] | None = None
    file_parameters: list[Parameter] | None = None
    pass_credentials: bool | None = None
    release_name: str | None = None
    namespace: str | None = None
    kube_version: str | None = None
    api_versions: list[str] | None = None
    skip_crds: bool | None = None
    skip_schema_validation: bool | None = None
    skip_tests: bool | None = None


@dataclass(slots=True)
class HelmSource:
    """A source that Helm renders, with its settings after the override files."""

    request: RenderRequest
    source: Source
    revision: str | None
    version: HelmVersion
    settings: HelmSettings
    tree: RepoAtCommit | None = None  # None for a chart in a Helm or OCI repository, and with `unread_folder`
    folder: str = ""
    unread_folder: IncompleteReason | None = None  # why the folder of a git source could not be read
    # The Application does not keep an earlier hydration's settings. These are the commands that it recorded in git.
    recorded_commands: list[str] | None = None
    package: PackageRead = _NO_PACKAGE  # of a source in a Helm or OCI repository
    written_settings: Values | None = None  # what `settings` was decoded from, if override files were read

    @property
    def package_access(self) -> PackageAccess:
        return PackageAccess(self.request.scope, self.request.is_deploy, bool(self.settings.pass_credentials))

    @property
    def package_identity(self) -> Hashable:
        """Identify the content of a packaged source that is not read. It is None if its revision can move."""
        source, revision = self.source, self.revision or ""
        return (source.repo_url, source.chart, source.path, revision) if is_fixed_revision(revision) else None

    @property
    def uses_project_name(self) -> bool:
        return uses_project_name(self.written_settings or msgspec.json.decode(self.source.helm or b"{}"))

    def expand(self, text: str) -> str:
        return expand_variables(self.request, self.source, self.revision, text)

    def unknown_settings(self) -> list[IncompleteReason]:
        """List the reasons why Argo CD may have rendered the source with other settings than `settings`."""
        doubts = doubts_about(Answer.VALUES, self.request, self.source, SourceType.HELM.value, self.written_settings)
        reasons = list(map(IncompleteReason, doubts))
        if self.unread_folder:
            reasons.append(self.unread_folder)  # An override file in the folder could replace any of them.
        elif not self.revision and b"ARGOCD_APP_REVISION" in (self.source.helm or b""):
            reasons.append(IncompleteReason(f"$ARGOCD_APP_REVISION is not known: {self.request.unresolved}"))
        if self.request.may_lack_nulls and self.settings.values_object is not None:
            reasons.append(_LOST_NULLS)
        if self.request.scope.installation.may_be_older:
            reasons += (IncompleteReason(doubt, doubt) for doubt in self._release_doubts())
        return reasons

    def _release_doubts(self) -> Iterator[str]:
        """Name the value files that an older Argo CD reads otherwise, without an error."""
        listed = [path for path, _ in groupby(self.settings.value_files or ())]
        if len(set(listed)) < len(listed):
            yield release_doubt("a file that valueFiles lists twice", REPEATED_VALUE_FILES_ARE_SKIPPED)
        if self.settings.ignore_missing_value_files and any(map(IS_GLOB.search, listed)):
            yield release_doubt("a glob in valueFiles", VALUE_FILE_GLOBS)


def helm_sources(reader: BatchFileReader, request: RenderRequest, version: HelmVersion) -> Iterator[HelmSource]:
    """Yield the sources that Helm renders, or only the one at the request's position.

    A source is not read until the caller asks for it, so a broken later source does not affect the first.
    """
    positions = range(len(request.sources)) if request.position is None else (request.position,)
    for position in positions:
        # With a hydrator, the status gives the type of the hydrated manifests, not that of what they are made from.
        reported = request.source_types[position] if request.source_types and not request.hydrator else None
        pinned = request.sources[position]
        if known_type(pinned.source, reported) in (SourceType.HELM, None):
            helm = _helm_source(reader, request, pinned, version)
            if helm:
                yield helm


def _helm_source(
    reader: BatchFileReader, request: RenderRequest, pinned: PinnedSource, version: HelmVersion
) -> HelmSource | None:
    """Return None if Helm does not render the source. One whose folder is unread counts unless the spec says no."""
    dry, commands = dry_source_of(reader, request, pinned)
    source = dry.source
    if declared_type(source) not in (SourceType.HELM, None):
        return None
    unread = None
    if source.is_git and not dry.revision and request.unresolved:
        unread = IncompleteReason(f"{source.path or '.'} in {source.repo_url} is not read: {request.unresolved}")
    elif source.is_git:
        try:
            folder = read_source_folder(reader, request, dry)
        except InSubmodule as error:
            path = resolve_repo_path("", source.path or "")
            unread = submodule_reason(reader, tree_of(reader, request, dry), path, error)
        else:
            if folder.type is not SourceType.HELM:
                return None
            settings = _settings(folder.settings, source)
            helm = HelmSource(request, source, dry.revision, version, settings, folder.tree, folder.path)
            helm.recorded_commands, helm.written_settings = commands, folder.settings
            return helm
    reader.charge_cpu(len(source.helm or b"") // 8)
    settings = _settings(msgspec.json.decode(source.helm or b"{}"), source)
    helm = HelmSource(request, source, dry.revision, version, settings, unread_folder=unread)
    return helm if source.is_git else _with_package(reader, helm)


def _with_package(reader: BatchFileReader, helm: HelmSource) -> HelmSource | None:
    """Read the archive of a packaged source, and its override files. Return None if Helm does not render it."""
    source = helm.source
    if not helm.revision:
        helm.package = PackageRead(None, helm.request.unresolved or "")
        return helm
    helm.package = read_package(reader, helm.package_access, source.fetch_url, source.chart or None, helm.revision)
    if helm.package.tree:
        helm.folder = "" if source.chart else resolve_repo_path("", source.path or "")
        tool, settings = detect_tool(reader, helm.request, source, helm.package.tree, helm.folder)
        if tool is not SourceType.HELM:
            return None
        helm.settings, helm.written_settings = _settings(settings, source), settings
    return helm


def _settings(block: Any, source: Source) -> HelmSettings:
    try:
        return msgspec.convert(block or {}, HelmSettings)
    except msgspec.ValidationError as error:
        raise InvalidSourceData(f"the Helm settings for {source.chart or source.path}: {error}") from None


class _Hydration(WireStruct):
    dry_sha: str
    repo_url: str = msgspec.field(name="repoURL", default="")
    commands: list[str] = msgspec.field(default_factory=list)


def dry_source_of(
    reader: BatchFileReader, request: RenderRequest, pinned: PinnedSource
) -> tuple[PinnedSource, list[str] | None]:
    """Return the dry source of a hydrated commit, with the commands recorded if it is not the latest hydration.

    Any other source is returned as it is.
    """
    hydrator = request.hydrator
    if hydrator is None or pinned.source.helm or not pinned.source.is_git:
        return pinned, None
    is_latest = hydrator.dry_revision and pinned.revision and pinned.revision == hydrator.hydrated_revision
    if is_latest or request.at_head:
        return PinnedSource(hydrator.dry_source, hydrator.dry_revision), None
    if not pinned.revision:
        return PinnedSource(hydrator.dry_source, None), None
    tree = tree_of(reader, request, pinned)
    own = posixpath.join(resolve_repo_path("", pinned.source.path or ""), "hydrator.metadata")
    records = reader.map_prefetching(lambda path: reader.values(tree, path), (own, "hydrator.metadata"))
    record = records[0] or records[1]
    if record is None:
        return pinned, None  # from before the app used the hydrator
    try:
        hydration = msgspec.convert(record.values, _Hydration)
    except msgspec.ValidationError as error:
        raise InvalidSourceData(f"{tree.describe(own)}: {error}") from None
    then, now = without_credentials(hydration.repo_url), hydrator.dry_source.repo_url
    if then and normalize_repo_url(then) != normalize_repo_url(now):
        raise InvalidSourceData(f"{tree.describe(own)}: hydrated from {then}, but the app's dry source is now {now}")
    return PinnedSource(hydrator.dry_source, hydration.dry_sha), hydration.commands
