"""Manifest files as a source: what `kubectl get -o yaml` writes, or a folder that `kubectl apply` would read."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from gateway.errors import InvalidSourceData, StartupError
from gateway.formats.yaml import read_documents
from gateway.model.installation import SECRET_TYPE_LABEL, key_prefix
from gateway.model.kinds import ARGOCD_GROUPS, ConfigMapNames, FeedState, Key, Kind, RecordStore
from gateway.sources.file_selection import SelectedFile, has_patch_directive, read_text_leniently, select_files
from gateway.sources.kubernetes.objects import decode_object
from gateway.sources.null_fields import with_nulls_as_stored

log = logging.getLogger(__name__)

_USUAL_CONFIG_MAPS = ConfigMapNames()
_INSTALLATION = (Kind.PROJECT, Kind.SECRET, Kind.CONFIG_MAP)  # these count only in Argo CD's own namespace
_KIND = re.compile(r"""\bkind["']?\s*+:\s*+["']?(\w+)""")
_ADVICE = "Fix the file, or leave it out with --files-exclude."


def load_files(
    paths: Sequence[Path],
    sink: RecordStore,
    *,
    exclude: Sequence[str] = (),
    argocd_groups: Sequence[str] = ARGOCD_GROUPS,
    argocd_namespace: str = "argocd",
    config_maps: ConfigMapNames = _USUAL_CONFIG_MAPS,
) -> None:
    """Read the files and folders at `paths`, and fill a feed for every kind.

    Raises StartupError, before any feed is opened, if a broken or missing file may have held objects to serve.
    """
    found = _Manifests(sink.name, argocd_groups, argocd_namespace, config_maps)
    selection = select_files(paths, exclude)
    for file in selection.manifests:
        found.read(file)
    _warn_of_templates(selection.chart_templates, found)
    if not any(found.records.values()):
        log.warning("No Argo CD or Palette object was read from %s", ", ".join(map(str, paths)))

    for kind, records in found.records.items():
        if kind is Kind.CONFIG_MAP:
            continue
        feed = sink.feed(kind, "files")
        if kind is Kind.SECRET and not records:
            feed.report(FeedState.FORBIDDEN, "The files hold none of Argo CD's cluster or repository Secrets")
        else:
            feed.replace(records)
            feed.report(FeedState.LIVE)
    for name in dict.fromkeys(config_maps.all()):
        feed, key = sink.feed(Kind.CONFIG_MAP, name), (argocd_namespace, name)
        record = found.records[Kind.CONFIG_MAP].get(key)
        # A policy that cannot be read is not an empty one.
        if (Kind.CONFIG_MAP, key) in found.places and record is None:
            feed.report(FeedState.FAILED, f"ConfigMap {name} is malformed; the log has the cause")
        else:
            feed.replace({key: record} if record else {})
            feed.report(FeedState.LIVE)


def _warn_of_templates(templates: list[Path], found: "_Manifests") -> None:
    """Say when charts would render objects that the gateway serves, since the answers lack those objects."""
    relevant = [path for path in templates if found.seems_relevant(read_text_leniently(path))]
    if relevant:
        log.warning(
            "Chart templates are not read, and %d of them, such as %s, seem to make Argo CD or Palette objects. "
            "To include those, give --files the output of `helm template` too",
            len(relevant),
            relevant[0],
        )


def _objects(value: Any, place: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each object in a document, with its place for messages. Lists of any depth are unwrapped."""
    implied = {}
    match value:
        case {"kind": str(kind), "items": list(items)} if kind.endswith("List"):
            if kind != "List":  # the API leaves these out of a typed list's items
                implied = {"kind": kind.removesuffix("List"), "apiVersion": value.get("apiVersion")}
        case {"items": list(items)} if "kind" not in value:
            pass
        case list(items):
            pass
        case _:
            if isinstance(value, dict):
                yield place, value
            return
    for number, item in enumerate(items, 1):
        yield from _objects(implied | item if isinstance(item, dict) else item, f"{place}, item {number}")


class _Manifests:
    """Collects the records of the kinds that the gateway serves, and where each was read."""

    def __init__(self, plane: str, groups: Sequence[str], home: str, config_maps: ConfigMapNames) -> None:
        self.records: dict[Kind, dict[Key, Any]] = {kind: {} for kind in Kind}
        self.places: dict[tuple[Kind, Key], str] = {}
        self._plane, self._home, self._config_maps = plane, home, config_maps.all()
        self._secret_labels = [f"{key_prefix(group)}/{SECRET_TYPE_LABEL}" for group in groups]
        self._kinds = {
            (group, kind.value.kind): kind
            for kind in Kind
            for group in {"argocd": groups, "palette": kind.value.groups, "core": ("",)}[kind.value.family]
        }

    def read(self, file: SelectedFile) -> None:
        """Add a file's objects. A broken file that was found in a folder and seems unrelated is only a warning."""
        try:
            documents = read_documents(file.path.read_bytes(), str(file.path), split_appended=True)
        except OSError as error:
            if file.named_directly:
                raise StartupError(f"Cannot read {file.path}: {error.strerror}. Check the --files path.") from None
            log.warning("Skipped %s: %s", file.path, error.strerror)
            return
        except InvalidSourceData as error:
            if file.named_directly:
                raise StartupError(f"Cannot read {error}. Fix the file, or leave it out of --files.") from None
            if self.seems_relevant(read_text_leniently(file.path)):
                raise StartupError(f"Cannot read {error}. It seems to hold an object to serve. {_ADVICE}") from None
            log.warning("Skipped %s", error)
            return
        for line, value in documents:
            for place, manifest in _objects(value, f"{file.path}, line {line}"):
                self._add(place, manifest)

    def seems_relevant(self, text: str) -> bool:
        """Guess, from text that cannot be parsed, whether it holds an object that the gateway serves."""
        written_kinds = {kind.removesuffix("List") for kind in _KIND.findall(text)}
        for (group, kind_name), kind in self._kinds.items():
            if kind is Kind.SECRET:
                marks = self._secret_labels
            elif kind is Kind.CONFIG_MAP:
                marks = list(self._config_maps)
            else:
                marks = [f"{group}/v"]
            if kind_name in written_kinds and any(mark in text for mark in marks):
                return True
        return False

    def _add(self, place: str, manifest: dict[str, Any]) -> None:
        kind_name, api_version = manifest.get("kind"), manifest.get("apiVersion")
        if not isinstance(kind_name, str) or not isinstance(api_version, str):
            if "metadata" in manifest or any(kind_name == name for _, name in self._kinds):
                log.warning("%s: an object is left out: it needs both apiVersion and kind", place)
            return
        group = api_version.rpartition("/")[0]
        if (kind := self._kinds.get((group, kind_name))) is None:
            for known_group, known in self._kinds:
                if known_group == group and known.lower() == kind_name.strip(" .").lower():
                    log.warning("%s: an object is left out: its kind is %r, not %s", place, kind_name, known)
            return
        metadata: Any = manifest.get("metadata")
        match metadata:
            case {"name": str(name)} if name and isinstance(metadata.get("namespace") or "", str):
                pass
            case _:
                log.warning("%s: %s is left out: metadata.name and namespace must be text", place, kind_name)
                return
        if not self._is_argocds(kind, name, metadata.get("labels")):
            return
        if has_patch_directive(manifest):
            log.warning("%s: %s %s is left out: it is a Kustomize patch", place, kind_name, name)
            return
        namespace = self._namespace(kind, group, metadata.get("namespace"))
        if kind in _INSTALLATION and namespace != self._home:
            message = "%s: %s %s/%s is left out: it is not in namespace %s (see --argocd-namespace)"
            log.warning(message, place, kind_name, namespace, name, self._home)
            return
        self._keep(kind, (namespace, name), place, manifest | {"metadata": metadata | {"namespace": namespace}})

    def _is_argocds(self, kind: Kind, name: str, labels: Any) -> bool:
        if kind is Kind.SECRET:
            return isinstance(labels, dict) and any(label in labels for label in self._secret_labels)
        return kind is not Kind.CONFIG_MAP or name in self._config_maps

    def _namespace(self, kind: Kind, group: str, written: str | None) -> str:
        if kind.value.family != "palette":
            return written or self._home
        return (written or "default") if group == kind.value.groups[0] else ""

    def _keep(self, kind: Kind, key: Key, place: str, manifest: dict[str, Any]) -> None:
        earlier_place, self.places[kind, key] = self.places.get((kind, key)), place
        try:
            data = msgspec.json.encode(manifest)
            if b"null" in data:
                data = msgspec.json.encode(with_nulls_as_stored(manifest))
            record = decode_object(kind, key, data, self._plane, place)
        except UnicodeError:
            log.warning("%s: %s is left out: it holds half of a surrogate pair", place, kind.value.kind)
            return
        if record is None:
            return
        if self.records[kind].get(key, record) != record:  # the later one wins, as with kubectl apply
            name = "/".join(filter(None, key))
            log.warning("%s: %s %s replaces the one at %s", place, kind.value.kind, name, earlier_place)
        self.records[kind][key] = record
