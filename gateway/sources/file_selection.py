"""Chooses which files under the `--files` paths are manifests.

A GitOps repository also holds charts' templates and Kustomize patches. They look like manifests but are not whole
objects, so reading them would add apps that do not exist or replace ones that do.
"""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gateway.errors import InvalidSourceData, StartupError
from gateway.formats.globs import Matcher, path_glob
from gateway.formats.yaml import read_documents
from gateway.sources.null_fields import FREE_FORM_FIELDS

log = logging.getLogger(__name__)

SUFFIXES = (".yaml", ".yml", ".json")
KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PATCH_FIELDS = ("patches", "patchesStrategicMerge", "patchesJson6902")
_PATCH_DIRECTIVES = ("$patch", "$retainKeys", "$setElementOrder/", "$deleteFromPrimitiveList/")


class SelectedFile(NamedTuple):
    path: Path
    named_directly: bool  # false for a file that was found in a folder


@dataclass
class Selection:
    manifests: list[SelectedFile] = field(default_factory=list)
    chart_templates: list[Path] = field(default_factory=list)
    unreadable_folders: list[Path] = field(default_factory=list)


def select_files(paths: Sequence[Path], exclude: Sequence[str]) -> Selection:
    """List the files to read, each once, in the order of `paths` and then of their names.

    A file that is named directly is always read. Raises StartupError for a bad glob or a folder with no manifests.
    """
    exclusions = _Exclusions(exclude)
    selection = Selection()
    found: list[Path] = []
    named_directly: set[str] = set()
    for path in paths:
        if path.is_dir():
            found += _folder_files(path, exclusions, selection)
        else:
            found.append(path)
            named_directly.add(os.path.realpath(path))
    exclusions.warn_of_unused()

    passed_over = _patch_files([path for path in found if path.name in KUSTOMIZATION_NAMES]) - named_directly
    for path in found:
        real_path = os.path.realpath(path)
        if real_path not in passed_over:
            passed_over.add(real_path)
            selection.manifests.append(SelectedFile(path, real_path in named_directly))
    return selection


def may_be_manifest(path: Path) -> bool:
    """Tell, by its name, whether a file that is found in a folder is read."""
    return path.suffix.lower() in SUFFIXES or path.name in KUSTOMIZATION_NAMES


def has_patch_directive(manifest: dict[str, Any]) -> bool:
    """Tell whether an object holds a strategic merge directive, such as `$patch: delete`, which only a patch does."""
    pending: list[Any] = [manifest]
    while pending:
        value = pending.pop()
        if type(value) is list:
            pending += value
        elif type(value) is dict:
            for key, item in value.items():
                if key.startswith(_PATCH_DIRECTIVES):
                    return True
                if key not in FREE_FORM_FIELDS and key != "status":
                    pending.append(item)
    return False


def read_text_leniently(path: Path) -> str:
    """Read whatever text a broken file holds, to guess what it is. A file that cannot be opened gives none."""
    try:
        data = path.read_bytes()
    except OSError:
        return ""
    return data.decode(json.detect_encoding(data), errors="replace")


class _Exclusions:
    """The `--files-exclude` globs. One without a `/` matches a name at any depth, as in .gitignore."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._unused = dict.fromkeys(patterns)
        self._matchers: dict[str, Matcher] = {}
        for pattern in patterns:
            glob = pattern.rstrip("/")
            glob = glob.removeprefix("./") if "/" in glob else f"**/{glob}"
            try:
                self._matchers[pattern] = path_glob(glob, doublestar=True)
            except ValueError as error:
                raise StartupError(f"--files-exclude {pattern}: {error}") from None

    def excludes(self, path: Path, root: Path) -> bool:
        """Match the path below the `--files` folder, and the path that messages show, which a user may have copied."""
        spellings = [os.fsencode(each).decode(errors="replace") for each in (path.relative_to(root), path)]
        matching = [pattern for pattern, matches in self._matchers.items() if any(map(matches, spellings))]
        for pattern in matching:
            self._unused.pop(pattern, None)
        return bool(matching)

    def warn_of_unused(self) -> None:
        for pattern in self._unused:
            log.warning("--files-exclude %s matches nothing in the --files folders", pattern)


def _folder_files(root: Path, exclusions: _Exclusions, selection: Selection) -> list[Path]:
    """List the candidate manifests under `root`, and note in `selection` what is passed over."""
    files = sorted(_walk(root, root, exclusions, selection.unreadable_folders))
    if not files:
        raise StartupError(f"{root} holds no {', '.join(SUFFIXES)} file to read: check the --files path.")
    template_folders = {file.parent / "templates" for file in files if file.name == "Chart.yaml"}
    manifests = []
    for file in files:
        if template_folders.isdisjoint(file.parents):
            manifests.append(file)
        else:
            selection.chart_templates.append(file)
    return manifests


def _walk(folder: Path, root: Path, exclusions: _Exclusions, unreadable: list[Path]) -> Iterator[Path]:
    """Yield the YAML and JSON files under `folder`, and add the folders that cannot be listed to `unreadable`.

    Hidden entries are passed over: .git, an editor's locks, and the second copy in a mounted ConfigMap. So is a
    volume's lost+found, which only root may list.
    """
    try:
        entries = {entry: entry.is_dir() for entry in folder.iterdir()}
    except OSError as error:
        if folder == root:
            raise StartupError(f"Cannot read {folder}: {error.strerror}. Check the --files path.") from None
        log.warning("Skipped %s: %s", folder, error.strerror)
        unreadable.append(folder)
        return
    for entry, is_folder in entries.items():
        if entry.name.startswith(".") or entry.name == "lost+found" or exclusions.excludes(entry, root):
            continue
        if is_folder:
            links_back_up = any(entry.samefile(ancestor) for ancestor in entry.parents)
            if not links_back_up:
                yield from _walk(entry, root, exclusions, unreadable)
        elif may_be_manifest(entry):
            if entry.is_file():
                yield entry
            else:
                log.warning("Skipped %s: it is a broken link, or not a regular file", entry)


def _patch_files(kustomizations: list[Path]) -> set[str]:
    """Find the real paths of the files that some kustomization lists as a patch, and none as a resource."""
    patches: set[str] = set()
    resources: set[str] = set()
    for path in kustomizations:
        try:
            documents = read_documents(path.read_bytes(), str(path))
        except (OSError, InvalidSourceData):
            continue  # reported when the file is read as a manifest
        for document in documents:
            patches.update(_listed_files(document.value, _PATCH_FIELDS, path.parent))
            resources.update(_listed_files(document.value, ("resources",), path.parent))
    return patches - resources


def _listed_files(kustomization: Any, fields: Sequence[str], folder: Path) -> Iterator[str]:
    for name in fields:
        entries = kustomization.get(name) if isinstance(kustomization, dict) else None
        for entry in entries if isinstance(entries, list) else ():
            path = entry.get("path") if isinstance(entry, dict) else entry
            if isinstance(path, str) and path.isprintable():  # an inline patch has line breaks
                yield os.path.realpath(folder / path)
