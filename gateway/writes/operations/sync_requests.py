"""Builds the `operation.sync` block of a sync or a rollback, as argocd-server does."""

import re

import msgspec

from gateway.errors import BadUserInput, Conflict, NotFound
from gateway.formats.urls import normalize_repo_url
from gateway.model.metadata import WireStruct
from gateway.writes.operations.application import Application, Json

_REVISION = re.compile(r"[^-\s][^\x00-\x1f\x7f]{0,254}")  # a range of chart versions may hold spaces


class _Deploy(WireStruct):
    id: int = 0
    revision: str | None = None
    revisions: list[str] | None = None
    source: Json | None = None
    sources: list[Json] | None = None


def check_revision(revision: str) -> None:
    if not _REVISION.fullmatch(revision) or not revision.isprintable():
        raise BadUserInput("the revision must be one line of at most 255 characters, and not start with - or a space")


def target_revision(source: Json) -> str:
    return str(source.get("targetRevision") or "HEAD")


def is_off_target(app: Application, revision: str | None) -> bool:
    return bool(revision) and any(target_revision(source) != revision for source in app.sources)


def _tracked(source: Json) -> tuple[str, ...]:
    url = normalize_repo_url(str(source.get("repoURL")))
    return url, str(source.get("chart") or ""), target_revision(source), str(source.get("tagPrefix") or "")


def requested_revisions(app: Application, revision: str | None) -> list[str]:
    """List the revision that each source is to be synced to, as it is written."""
    sources = app.sources
    if not sources:
        raise Conflict("it declares no source")
    tracked = set(map(_tracked, sources))
    if revision and len(tracked) > 1:
        raise BadUserInput(
            f"its {len(sources)} sources follow different repositories or revisions, so one revision cannot say which "
            "is meant; sync without a revision, or roll back to a deploy"
        )
    return [revision or target_revision(source) for source in sources]


def sync_to(app: Application, revisions: list[str]) -> Json:
    if app.is_multi_source:
        return {"sources": app.sources, "revisions": revisions}
    return {"source": app.sources[0], "revision": revisions[0]}


def rollback_to(app: Application, deploy_id: int) -> Json:
    history = msgspec.convert((app.status or {}).get("history") or [], list[_Deploy])
    deploy = next((entry for entry in history if entry.id == deploy_id), None)
    if deploy is None:
        known = ", ".join(str(entry.id) for entry in history[-20:]) or "none"
        raise NotFound(f"its history has no deploy {deploy_id} (it has: {known})")
    # Without a revision for each source the controller would deploy the newest commit, and call it a rollback.
    if deploy.sources and len(deploy.revisions or ()) == len(deploy.sources) and all(deploy.revisions or ()):
        where: Json = {"sources": deploy.sources, "revisions": deploy.revisions}
    elif not deploy.sources and deploy.source and deploy.source.get("repoURL") and deploy.revision:
        where = {"source": deploy.source, "revision": deploy.revision}
    else:
        raise Conflict(f"deploy {deploy_id} does not record its sources and revisions; sync to a revision instead")
    return where | {"syncStrategy": {"apply": {}}}  # so no hooks run
