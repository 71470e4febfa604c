"""Turns the revision of a sync into a commit, chart version or digest before it is written, as argocd-server does.

The controller resolves a branch name anew at each retry, so it could deploy a commit that was pushed after the request.
"""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

import msgspec

from gateway.errors import BadUserInput, GatewayError
from gateway.formats.semver import is_version
from gateway.formats.urls import normalize_repo_url, without_credentials
from gateway.model.argocd_settings import Answer
from gateway.model.installation import Installation
from gateway.model.source_decoding import NO_SOURCE, decode_source
from gateway.model.unsupported import reasons_for
from gateway.render.source_types import SourceType, declared_type
from gateway.render.unsupported import unsupported_settings
from gateway.sources.charts import ChartRequest
from gateway.sources.charts.store import ChartStore
from gateway.sources.git.store import GitStore

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10


class RevisionResolver:
    """Serves one sync. It asks once for each repository and revision, so sources that share them get one commit."""

    def __init__(self, git: GitStore, charts: ChartStore, installation: Installation) -> None:
        self._git, self._charts, self._installation = git, charts, installation
        self._resolved: dict[tuple[str, str | None, str, str | None], str] = {}

    async def resolve(self, source: Mapping[str, Any], revision: str, project: str) -> str:
        """Return the commit, version or digest, or else `revision` itself, for Argo CD to resolve.

        That is so if the gateway cannot read the repository, or does not support a setting that the source is under.
        Raises BadUserInput if the repository was read and has no such revision.
        """
        url = str(source.get("repoURL") or "")
        chart = str(source.get("chart") or "") or None
        if chart and is_version(revision):
            return revision  # Argo CD does not look a plain version up either.
        if doubts := self._doubts(source, project):
            _log_not_pinned(url, "; ".join(doubts))
            return revision
        tag_prefix = str(source.get("tagPrefix") or "") or None
        key = (normalize_repo_url(url), chart, revision, tag_prefix)
        if key not in self._resolved:
            self._resolved[key] = await self._ask(url, chart, revision, tag_prefix, project)
        return self._resolved[key]

    def _doubts(self, written: Mapping[str, Any], project: str) -> list[str]:
        source = decode_source(msgspec.json.encode(written)) or NO_SOURCE
        tool = declared_type(source)
        found = unsupported_settings(source, project, self._installation)
        return reasons_for(Answer.PINNING, found, None if tool in (None, SourceType.REF) else tool.value)

    async def _ask(self, url: str, chart: str | None, revision: str, tag_prefix: str | None, project: str) -> str:
        shown_url = without_credentials(url)
        is_packaged = bool(chart) or url.startswith("oci://")
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                if is_packaged:
                    repository = self._charts.repository(url, project, self._installation)
                    pinned = await self._charts.current_revision(ChartRequest(repository, chart, revision))
                else:
                    remote = self._git.remote(url, project, self._installation)
                    head = await self._git.current_head(remote, revision, tag_prefix)
                    pinned = head.commit if head else None
        except (GatewayError, TimeoutError) as error:
            _log_not_pinned(url, str(error) or f"no answer in {TIMEOUT_SECONDS} s")
            return revision
        if pinned is None:
            wanted = f"version of {(chart or 'its artifact')[:100]}" if is_packaged else "branch, tag or commit"
            among = f" with the tagPrefix {tag_prefix[:100]!r}" if tag_prefix and not is_packaged else ""
            raise BadUserInput(f"{shown_url} has no {wanted} that matches {revision[:100]!r}{among}")
        return pinned


def _log_not_pinned(url: str, cause: str) -> None:
    fields = {"repository": without_credentials(url), "cause": cause}
    log.warning("a sync is not pinned to a commit", extra={"fields": fields})
