"""Which of an app's sources Helm renders, and with what settings."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.urls import normalize_repo_url, without_credentials
from gateway.model.application import PinnedSource, Source, looks_like_commit
from gateway.model.metadata import WireStruct
from gateway.values.batch_files import BatchFileReader, RepoAtCommit
from gateway.values.request import ValuesRequest

_VARIABLE = re.compile(r"\$(?:\{([^}]*+)\}|([-*#$@!?0-9]|\w+)|\{)", re.ASCII)
_OTHER_TOOLS = ("kustomize", "directory", "plugin")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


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


_FIELDS = {
    name.lower(): name
    for name in ("helm", *_OTHER_TOOLS, *HelmSettings.__struct_encode_fields__, *Parameter.__struct_encode_fields__)
}


@dataclass(slots=True)
class HelmSource:
    request: ValuesRequest
    source: Source
    revision: str | None
    tree: RepoAtCommit | None  # None for a chart in a Helm or OCI repository
    folder: str
    settings: HelmSettings
    # For an earlier hydration, whose settings the Application does not keep: the commands that Argo CD recorded.
    recorded_commands: list[str] | None = None

    def expand(self, text: str) -> str:
        """Argo CD's variables, by Go's rules: an unknown name is empty and $$ is a dollar."""
        if "$" not in text:
            return text
        revision = self.revision or ""
        known = {
            "NAME": self.request.instance_name,
            "NAMESPACE": self.request.destination_namespace,
            "PROJECT_NAME": self.request.scope.project,
            "REVISION": revision,
            "REVISION_SHORT": revision[:7],
            "REVISION_SHORT_8": revision[:8],
            "SOURCE_REPO_URL": self.source.repo_url,
            "SOURCE_PATH": self.source.path,
            "SOURCE_TARGET_REVISION": self.source.target_revision,
        }
        variables = {f"ARGOCD_APP_{name}": value for name, value in known.items()} | {"$": "$"}
        return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2]) or "", text)


class NoRevision(Exception):
    """Argo CD has not resolved a source that is needed."""


def resolve_repo_path(folder: str, path: str) -> str:
    """`path` from `folder` or, with a leading slash, from the repository's root, which is itself empty."""
    joined = posixpath.normpath(posixpath.join("" if path.startswith("/") else folder, path.lstrip("/")))
    if joined == ".." or joined.startswith("../"):
        raise InvalidSourceData(f"the path {without_credentials(path)[:200]!r} leads out of the repository")
    return "" if joined == "." else joined


def tree_of(reader: BatchFileReader, request: ValuesRequest, pinned: PinnedSource) -> RepoAtCommit:
    if not pinned.revision or not looks_like_commit(pinned.revision):
        raise NoRevision
    return reader.tree(pinned.source, pinned.revision, request.scope)


def helm_sources(reader: BatchFileReader, request: ValuesRequest) -> Iterator[HelmSource]:
    """In the app's order. A source is read only when the caller gets that far."""
    for pinned in request.sources:
        if not pinned.source.renders:
            continue
        dry, commands = _dry_source(reader, request, pinned)
        source = dry.source
        if source.non_helm_tool:
            continue
        if not source.is_git:
            yield HelmSource(request, source, dry.revision, None, "", _settings(_helm_block(source), source))
            continue
        tree, folder = tree_of(reader, request, dry), resolve_repo_path("", source.path or "")
        if (settings := _overridden(reader, request, source, tree, folder)) is not None:
            yield HelmSource(request, source, dry.revision, tree, folder, settings, commands)


def _helm_block(source: Source) -> Any:
    return msgspec.json.decode(source.helm) if source.helm else None


def _settings(block: Any, source: Source) -> HelmSettings:
    try:
        return msgspec.convert(block or {}, HelmSettings)
    except msgspec.ValidationError as error:
        raise InvalidSourceData(f"the Helm settings for {source.chart or source.path}: {error}") from None


def _overridden(
    reader: BatchFileReader, request: ValuesRequest, source: Source, tree: RepoAtCommit, folder: str
) -> HelmSettings | None:
    """The settings once the .argocd-source files have patched them. None if the source is not for Helm."""

    def read(name: str) -> Any:
        path = posixpath.join(folder, name)
        file, parsed = reader.file(tree, path), reader.values(tree, path)
        if file and parsed and not parsed.values and b"{" not in file.content:
            raise InvalidSourceData(f"{tree.describe(path)}: is empty, which Argo CD refuses")
        return parsed.values if parsed else {}

    def exists(name: str) -> bool:
        return reader.file(tree, posixpath.join(folder, name)) is not None

    markers = ("Chart.yaml", *_KUSTOMIZATIONS)
    if source.helm is None:
        reader.prefetch(tree, *(posixpath.join(folder, name) for name in markers))
    patches = reader.map_prefetching(read, (".argocd-source.yaml", f".argocd-source-{request.instance_name}.yaml"))
    reader.charge_cpu(len(source.helm or b"") // 8)
    tools = {"helm": _helm_block(source)}
    for patch in filter(None, patches):
        tools = _go_unmarshal_into(tools, _merge_patch(tools, patch))
    if any(tools.get(tool) is not None for tool in _OTHER_TOOLS):
        return None
    if tools.get("helm") is None:
        is_chart, *is_kustomization = reader.map_prefetching(exists, markers)
        if not is_chart or any(is_kustomization):
            return None
    return _settings(tools.get("helm"), source)


def _merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7386, except that Argo CD's library also drops the null members of maps within lists."""
    if type(patch) is list:
        return [_merge_patch(None, item) for item in patch]
    if type(patch) is not dict:
        return patch
    merged = dict(target) if type(target) is dict else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge_patch(merged.get(key), value)
    return merged


def _go_unmarshal_into(old: Any, new: Any) -> Any:
    """Argo CD decodes the patched source over the old one, as Go does.

    So names match in any case, and a field that was removed stays, even in the list item at the same position.
    """
    if type(new) is list:
        return [_go_unmarshal_into(*pair) for pair in zip_longest(old[: len(new)] if type(old) is list else (), new)]
    if type(new) is not dict:
        return old if new is None else new
    decoded = dict(old) if type(old) is dict else {}
    for key in sorted(new):
        if name := _FIELDS.get(key.lower()):
            decoded[name] = new[key] if name == "valuesObject" else _go_unmarshal_into(decoded.get(name), new[key])
    return decoded


class _Hydration(WireStruct):
    dry_sha: str
    repo_url: str = msgspec.field(name="repoURL", default="")
    commands: list[str] = msgspec.field(default_factory=list)


def _dry_source(
    reader: BatchFileReader, request: ValuesRequest, pinned: PinnedSource
) -> tuple[PinnedSource, list[str] | None]:
    """What a hydrated commit was rendered from; for any other source, that source."""
    hydrator = request.hydrator
    if hydrator is None or pinned.source.helm or not pinned.source.is_git:
        return pinned, None
    if hydrator.dry_revision and pinned.revision and pinned.revision == hydrator.hydrated_revision:
        return PinnedSource(hydrator.dry_source, hydrator.dry_revision), None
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
