"""Compares the settings of two lists of sources: what the Application itself says, apart from any file."""

import re
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from gateway.formats.json import json_equal
from gateway.formats.urls import normalize_repo_url
from gateway.model.application import Destination
from gateway.model.sources import PinnedSource, PinnedSources, Source
from gateway.values.diff import ValueChange, changed_leaves
from gateway.values.masking import Masker

_TOOLS = ("helm", "kustomize", "directory", "plugin")
_ADDRESS_VARIABLE = re.compile(rb"ARGOCD_APP_SOURCE_(TARGET_REVISION|REPO_URL)")


def setting_changes(earlier: PinnedSources, later: PinnedSources, masker: Masker) -> list[ValueChange]:
    """List the leaves that differ, with paths such as `sources[0].targetRevision`. Sources pair by position."""
    before, after = ({"sources": list(map(as_written, sources))} for sources in (earlier, later))
    if json_equal(before, after):
        return []
    return changed_leaves(before, after, masker.mask(before), masker.mask(after))


def destination_changes(earlier: Destination, later: Destination) -> list[ValueChange]:
    before, after = (
        {"destination": {name: value for name, value in asdict(each).items() if value}} for each in (earlier, later)
    )
    return changed_leaves(before, after, before, after)


def rendering_settings(sources: PinnedSources) -> list[Source]:
    """Reduce the sources to the settings that can alter what is rendered from given files.

    `targetRevision` only chooses the files, unless the settings expand it or a plugin is handed it.
    """
    reduced = []
    for pinned in sources:
        source = pinned.source
        blocks = [getattr(source, tool) or b"" for tool in _TOOLS]
        if not source.plugin and not any(map(_ADDRESS_VARIABLE.search, blocks)):
            url = normalize_repo_url(source.repo_url)
            source = replace(source, repo_url=url, target_revision=None, tag_prefix=None, name=None)
        reduced.append(replace(source, written_url=None))
    return reduced


def _resolved_version(pinned: PinnedSource) -> str | None:
    """Return the version or digest that a packaged source's range or tag stood for. No file or commit shows it."""
    is_shown_already = pinned.source.is_git or pinned.revision == pinned.source.target_revision
    return None if is_shown_already else pinned.revision


def as_written(pinned: PinnedSource) -> dict[str, Any]:
    source = pinned.source
    fields: dict[str, Any] = {
        "repoURL": source.repo_url,
        "path": source.path,
        "chart": source.chart,
        "ref": source.ref,
        "name": source.name,
        "targetRevision": source.target_revision,
        "tagPrefix": source.tag_prefix,
        "revision": _resolved_version(pinned),
    }
    fields |= {tool: msgspec.json.decode(block) for tool in _TOOLS if (block := getattr(source, tool))}
    return {name: value for name, value in fields.items() if value is not None}
