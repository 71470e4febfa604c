"""Finds the unknown and unsupported settings that one source is under: its own, its repository's and argocd-cm's."""

from collections.abc import Iterator

import msgspec

from gateway.model import argocd_settings as table
from gateway.model.argocd_settings import Answer, Place, rule_for
from gateway.model.installation import Installation
from gateway.model.releases import TAG_PREFIX, names_a_release
from gateway.model.sources import Source
from gateway.model.unsupported import Unsupported, reasons_for, unsupported_fields
from gateway.render.request import RenderRequest
from gateway.values.parsing import Values

_TOOLS = ("helm", "kustomize", "directory", "plugin")


def unsupported_settings(source: Source, project: str, installation: Installation) -> list[Unsupported]:
    """List all that the Application and Argo CD's set-up show, without reading the source's files."""
    found = list(_outside_the_tools(source, project, installation))
    for tool in _TOOLS:
        if block := getattr(source, tool):
            found += _in_tool(tool, msgspec.json.decode(block), installation)
    return found


def head_doubt(source: Source, project: str, installation: Installation) -> str | None:
    """Say why the source's `targetRevision` may stand for another revision in Argo CD than it would here."""
    return "; ".join(reasons_for(Answer.HEAD, _outside_the_tools(source, project, installation))) or None


def doubts_about(
    answer: Answer, request: RenderRequest, source: Source, tool: str | None, settings: Values | None = None
) -> list[str]:
    """Name the settings that put an answer about a source in doubt.

    `settings` are the tool's, after the override files. Without them, those in the Application are checked.
    """
    project, installation = request.scope.project, request.scope.installation
    if tool and settings is not None:
        found = [*_outside_the_tools(source, project, installation), *_in_tool(tool, settings, installation)]
    else:
        found = unsupported_settings(source, project, installation)
    for pinned in request.sources:
        ref = pinned.source.ref
        if ref and f'"${ref}/'.encode() in (source.helm or b""):
            found += _outside_the_tools(pinned.source, project, installation)
    return reasons_for(answer, found, tool) if found else []


def _outside_the_tools(source: Source, project: str, installation: Installation) -> Iterator[Unsupported]:
    for name in source.unknown_fields:
        yield Unsupported(rule_for(Place.SOURCE, "*"), name)
    if source.tag_prefix and source.is_git:
        if source.ref:
            yield Unsupported.of(table.TAG_PREFIX_OF_A_REF)
        elif names_a_release(installation.argocd_version) and not installation.has(TAG_PREFIX):
            yield Unsupported.of(table.TAG_PREFIX_TOO_EARLY)
    yield from installation.unsupported_of_repository(source.repo_url, project)
    yield from installation.unsupported_settings


def _in_tool(tool: str, settings: Values, installation: Installation) -> Iterator[Unsupported]:
    yield from unsupported_fields(tool, settings)
    if tool == "kustomize" and installation.settings.get(key := f"kustomize.buildOptions.{settings.get('version')}"):
        yield Unsupported(table.OPTIONS_OF_A_VERSION, key)
