"""Manifest files as a source: what `kubectl get -o yaml` writes, or a folder that `kubectl apply` would read.

- Files are read once, at start. A folder is searched recursively for `.yaml`, `.yml` and `.json` files, and hidden
  files and folders are skipped.
- A file may hold multi-document YAML, JSON, a List, or several dumps appended with `>>`. Kinds that the gateway does
  not serve are ignored.
- If a file that you name directly is broken, the gateway does not start, and gives the file and line. Nesting deeper
  than 100 levels counts as broken.
- An object with no namespace is put in `--argocd-namespace`, or in `default` if it is a Palette object. Projects,
  Secrets and ConfigMaps count only if they are in `--argocd-namespace`.
- If two objects have the same name, the later one is used, with a warning.
- If the files hold none of Argo CD's Secrets, the list of clusters counts as unknown, not as empty.
- Scalars and nulls are read as Kubernetes reads them. For example, a null label or annotation is the empty string.

Found in the folder                                          What happens
===========================================================  ===========================================================
`templates/` beside a `Chart.yaml`                           The templates are skipped, with a warning if they seem to
                                                               make objects that the gateway serves. To include those
                                                               objects, add the output of `helm template`, or use
                                                               `--expand`
A file that a kustomization lists as a patch, and that none  It is skipped
  lists as a resource
An object with a patch directive, such as `$patch: delete`   It is left out with a warning, even in a file that you name
                                                               directly
A file that cannot be parsed, and mentions a served kind     It is skipped, and what it mentions counts as partly
  with its API group, an AppProject, one of Argo CD's          unknown
  ConfigMaps, or Argo CD's Secret label
A malformed object of a served kind, other than a Secret     It is left out, and its kind counts as partly unknown
A file or folder that cannot be opened                       It is skipped, and every kind counts as partly unknown
Any other file that cannot be parsed                         It is skipped with a warning in the log

`--files-exclude` takes a glob, in which `*` stops at `/`, `**` does not, and `{a,b}` is a choice. A glob without a `/`
matches the name of a file or folder at any depth. A glob with a `/` matches the path below the `--files` folder, or the
path as the gateway's messages show it. A glob that matches nothing gets a warning. A file that you name directly is
never excluded.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gateway.errors import InvalidSourceData, StartupError
from gateway.formats.yaml import read_documents
from gateway.model.installation import SECRET_TYPE_LABEL, Project, key_prefix
from gateway.model.kinds import ARGOCD_GROUPS, ConfigMapNames, FeedState, Key, Kind, RecordStore
from gateway.sources.file_gaps import Gaps, ObjectCategory
from gateway.sources.file_selection import (
    KUSTOMIZATION_NAMES,
    SelectedFile,
    has_patch_directive,
    read_text_leniently,
    select_files,
)
from gateway.sources.kubernetes.objects import decode_object
from gateway.sources.null_fields import with_nulls_as_stored

log = logging.getLogger(__name__)

_USUAL_CONFIG_MAPS = ConfigMapNames()
_INSTALLATION = (Kind.PROJECT, Kind.SECRET, Kind.CONFIG_MAP)  # these count only in Argo CD's own namespace
_KIND = re.compile(r"""\bkind["']?\s*+:\s*+["']?(\w+)""")
_REPOSITORY_SECRET_TYPE = re.compile(rf"""{SECRET_TYPE_LABEL}["']?\s*+:\s*+["']?repository\b""")


class _Place(NamedTuple):
    """Where an object is written."""

    file: SelectedFile
    position: str

    def __str__(self) -> str:
        return f"{self.file.path}, {self.position}"


def load_files(
    paths: Sequence[Path],
    sink: RecordStore,
    *,
    exclude: Sequence[str] = (),
    argocd_groups: Sequence[str] = ARGOCD_GROUPS,
    argocd_namespace: str = "argocd",
    config_maps: ConfigMapNames = _USUAL_CONFIG_MAPS,
    names_files: bool = True,
) -> None:
    """Read the files and folders at `paths`, and fill a feed for every kind.

    Raises StartupError, before any feed is opened, if a file that is named directly is broken or missing. What a broken
    file in a folder may hold is reported as unknown. The reason names that file only with `names_files`, since a path
    can name an app that a caller may not see.
    """
    gaps = Gaps(names_files=names_files)
    found = _Manifests(sink.name, argocd_groups, argocd_namespace, config_maps, gaps)
    selection = select_files(paths, exclude)
    for folder in selection.unreadable_folders:
        gaps.add(folder, found.all_categories)
    for file in selection.manifests:
        found.read(file)
    found.doubt_possible_patches()
    _warn_of_templates(selection.chart_templates, found)
    if not any(found.records.values()):
        log.warning("No Argo CD or Palette object was read from %s", ", ".join(map(str, paths)))

    for kind, records in found.records.items():
        if kind is not Kind.CONFIG_MAP:
            _fill_kind(sink, kind, records, gaps.reason(ObjectCategory(kind)))
    for name in dict.fromkeys(config_maps.all()):
        feed, key = sink.feed(Kind.CONFIG_MAP, name), (argocd_namespace, name)
        # A policy that cannot be read is not an empty one. Nor is it a readable copy, which it may have replaced.
        if reason := gaps.reason(ObjectCategory(Kind.CONFIG_MAP, name)):
            feed.report(FeedState.FAILED, reason)
        else:
            record = found.records[Kind.CONFIG_MAP].get(key)
            feed.replace({key: record} if record else {})
            feed.report(FeedState.LIVE)


class WrittenApps(NamedTuple):
    manifests: list[dict[str, Any]]  # of the Applications and ApplicationSets
    projects: list[Project]
    broken_files: set[str]  # that may hold more of those manifests


def read_written_apps(
    paths: Sequence[Path], plane: str, *, exclude: Sequence[str], argocd_groups: Sequence[str], argocd_namespace: str
) -> WrittenApps:
    """Return the apps, sets and projects that `load_files` would serve. It raises as that does."""
    gaps = Gaps(names_files=True)
    found = _Manifests(plane, argocd_groups, argocd_namespace, _USUAL_CONFIG_MAPS, gaps)
    found.written = {Kind.APPLICATION: {}, Kind.APP_SET: {}}
    for file in select_files(paths, exclude).manifests:
        found.read(file)
    found.doubt_possible_patches()
    return WrittenApps(
        [manifest for of_kind in found.written.values() for manifest in of_kind.values()],
        list(found.records[Kind.PROJECT].values()),
        {file for kind in found.written for file in gaps.files(ObjectCategory(kind))},
    )


def _fill_kind(sink: RecordStore, kind: Kind, records: dict[Key, Any], gap: str | None) -> None:
    """Serve the records. A gap is a second feed that never loaded, as a namespace that a cluster refuses would be."""
    if gap:
        sink.feed(kind, "unreadable files").report(FeedState.FAILED, gap)
    feed = sink.feed(kind, "files")
    if kind is Kind.SECRET and not records:
        feed.report(FeedState.FORBIDDEN, "The files hold none of Argo CD's cluster or repository Secrets")
    else:
        feed.replace(records)
        feed.report(FeedState.LIVE)


def _warn_of_templates(templates: list[Path], found: "_Manifests") -> None:
    """Say when charts would render objects that the gateway serves, since the answers lack those objects."""
    relevant = [path for path in templates if found.guess_categories(read_text_leniently(path))]
    if relevant:
        log.warning(
            "Chart templates are not read, and %d of them, such as %s, seem to make Argo CD or Palette objects. "
            "To include those, give --files the output of `helm template` too, or --expand their parent app",
            len(relevant),
            relevant[0],
        )


def _objects(value: Any, position: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each object in a document, with its position for messages. Lists of any depth are unwrapped."""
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
                yield position, value
            return
    for number, item in enumerate(items, 1):
        yield from _objects(implied | item if isinstance(item, dict) else item, f"{position}, item {number}")


class _Manifests:
    """Collects the records of the kinds that the gateway serves, and where each was read."""

    def __init__(self, plane: str, groups: Sequence[str], home: str, config_maps: ConfigMapNames, gaps: Gaps) -> None:
        self.records: dict[Kind, dict[Key, Any]] = {kind: {} for kind in Kind}
        self.written: dict[Kind, dict[Key, dict[str, Any]]] = {}  # The manifests of these kinds are kept too.
        self.all_categories = {ObjectCategory(kind) for kind in Kind if kind is not Kind.CONFIG_MAP}
        self.all_categories |= {ObjectCategory(Kind.CONFIG_MAP, name) for name in config_maps.all()}
        self._places: dict[tuple[Kind, Key], _Place] = {}
        self._replaced: set[ObjectCategory] = set()  # where an object took the place of another of its name
        self._broken_kustomizations: list[Path] = []
        self._plane, self._home, self._config_maps, self._gaps = plane, home, config_maps, gaps
        self._secret_labels = [f"{key_prefix(group)}/{SECRET_TYPE_LABEL}" for group in groups]
        self._kinds = {
            (group, kind.value.kind): kind
            for kind in Kind
            for group in {"argocd": groups, "palette": kind.value.groups, "core": ("",)}[kind.value.family]
        }

    def read(self, file: SelectedFile) -> None:
        """Add a file's objects. A broken file that was found in a folder leaves a gap in what it seems to hold."""
        try:
            documents = read_documents(file.path.read_bytes(), str(file.path), split_appended=True)
        except OSError as error:
            if file.named_directly:
                raise StartupError(f"Cannot read {file.path}: {error.strerror}. Check the --files path.") from None
            log.warning("Skipped %s: %s", file.path, error.strerror)
            self._gaps.add(file.path, self.all_categories)
            return
        except InvalidSourceData as error:
            if file.named_directly:
                raise StartupError(f"Cannot read {error}. Fix the file, or leave it out of --files.") from None
            categories = self.guess_categories(read_text_leniently(file.path))
            log.warning("Skipped %s%s", error, ". It seems to hold an object to serve" if categories else "")
            self._gaps.add(file.path, categories)
            if file.path.name in KUSTOMIZATION_NAMES:
                self._broken_kustomizations.append(file.path)
            return
        for line, value in documents:
            for position, manifest in _objects(value, f"line {line}"):
                self._add(_Place(file, position), manifest)

    def doubt_possible_patches(self) -> None:
        """Leave a gap wherever one object replaced another, if a broken kustomization may list it as a mere patch."""
        for path in self._broken_kustomizations:
            self._gaps.add(path, self._replaced)

    def guess_categories(self, text: str) -> set[ObjectCategory]:
        """Guess, from text that cannot be parsed, which of the objects that the gateway serves depend on it."""
        written_kinds = {kind.removesuffix("List") for kind in _KIND.findall(text)}
        categories = set()
        for (group, kind_name), kind in self._kinds.items():
            if kind_name not in written_kinds or kind is Kind.CONFIG_MAP:
                continue
            marks = self._secret_labels if kind is Kind.SECRET else [f"{group}/v"]
            # A project can deny access, so its kind alone is enough, in case the apiVersion is what is damaged.
            if kind is Kind.PROJECT or any(mark in text for mark in marks):
                categories.add(ObjectCategory(kind))
        names = set()
        if "ConfigMap" in written_kinds or "policy.csv" in text:
            names = {name for name in self._config_maps.all() if re.search(rf"{re.escape(name)}(?![\w-])", text)}
        # The policy names a repository as its Secret does, and the settings say where a caller's groups come from.
        holds_repository = ObjectCategory(Kind.SECRET) in categories and _REPOSITORY_SECRET_TYPE.search(text)
        if holds_repository or names.intersection(self._config_maps.settings):
            names.update(self._config_maps.policy)
        return categories | {ObjectCategory(Kind.CONFIG_MAP, name) for name in names}

    def _add(self, place: _Place, manifest: dict[str, Any]) -> None:
        kind_name, api_version = manifest.get("kind"), manifest.get("apiVersion")
        if not isinstance(kind_name, str) or not isinstance(api_version, str):
            if self._resembles_served_object(manifest):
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
                if kind.value.family != "core":
                    self._note_malformed(place, ObjectCategory(kind))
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

    def _resembles_served_object(self, manifest: dict[str, Any]) -> bool:
        """Tell an object that lacks its kind or apiVersion from Helm values, which may have such keys too."""
        metadata = manifest.get("metadata")
        if not isinstance(metadata, dict) or not isinstance(metadata.get("name"), str):
            return False
        written_group = str(manifest.get("apiVersion")).rpartition("/")[0]
        return any(
            self._is_argocds(kind, metadata["name"], metadata.get("labels"))
            for (group, kind_name), kind in self._kinds.items()
            if kind_name == manifest.get("kind") or (group and group == written_group)
        )

    def _note_malformed(self, place: _Place, category: ObjectCategory) -> None:
        """Leave a gap for an object in a folder, which may be a template, and for any that decides who sees what."""
        if not place.file.named_directly or category.kind in (Kind.PROJECT, Kind.CONFIG_MAP):
            self._gaps.add(place.file.path, [category])

    def _is_argocds(self, kind: Kind, name: str, labels: Any) -> bool:
        if kind is Kind.SECRET:
            return isinstance(labels, dict) and any(label in labels for label in self._secret_labels)
        return kind is not Kind.CONFIG_MAP or name in self._config_maps.all()

    def _namespace(self, kind: Kind, group: str, written: str | None) -> str:
        if kind.value.family != "palette":
            return written or self._home
        return (written or "default") if group == kind.value.groups[0] else ""

    def _keep(self, kind: Kind, key: Key, place: _Place, manifest: dict[str, Any]) -> None:
        category = ObjectCategory(kind, key[1] if kind is Kind.CONFIG_MAP else "")
        record = self._decode(kind, key, place, manifest)
        if record is None:
            if kind is not Kind.SECRET:  # A sound Secret of a type that is not served gives no record either.
                self._note_malformed(place, category)
            return
        if self.records[kind].get(key, record) != record:  # the later one wins, as with kubectl apply
            name = "/".join(filter(None, key))
            log.warning("%s: %s %s replaces the one at %s", place, kind.value.kind, name, self._places[kind, key])
            self._replaced.add(category)
        self.records[kind][key] = record
        self._places[kind, key] = place
        if kind in self.written:
            self.written[kind][key] = manifest

    def _decode(self, kind: Kind, key: Key, place: _Place, manifest: dict[str, Any]) -> Any | None:
        try:
            data = msgspec.json.encode(manifest)
            if b"null" in data:
                data = msgspec.json.encode(with_nulls_as_stored(manifest))
            return decode_object(kind, key, data, self._plane, str(place))
        except UnicodeError:
            log.warning("%s: %s is left out: it holds half of a surrogate pair", place, kind.value.kind)
            return None
