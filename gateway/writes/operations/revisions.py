"""Turns the revision of a sync into a commit before it is written, as argocd-server does.

The controller resolves a branch name anew at each retry, so it could deploy a commit that was pushed after the request.
"""

import asyncio
import logging

from gateway.errors import BadUserInput, GatewayError
from gateway.formats.urls import normalize_repo_url, without_credentials
from gateway.model.installation import Installation
from gateway.sources.git import GitStore
from gateway.writes.operations.application import Json

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10


class RevisionResolver:
    """Serves one sync. It asks once for each repository and revision, so sources that share them get one commit."""

    def __init__(self, git: GitStore, installation: Installation) -> None:
        self._git, self._installation = git, installation
        self._resolved: dict[tuple[str, str], str] = {}

    async def resolve(self, source: Json, revision: str, project: str) -> str:
        """Return the commit, or `revision` itself if the gateway cannot read the repository.

        Raises BadUserInput if the repository was read and has no such revision.
        """
        url = str(source.get("repoURL") or "")
        if source.get("chart") or url.startswith("oci://"):
            return revision
        key = (normalize_repo_url(url), revision)
        if key not in self._resolved:
            self._resolved[key] = await self._ask_remote(url, revision, project)
        return self._resolved[key]

    async def _ask_remote(self, url: str, revision: str, project: str) -> str:
        shown_url = without_credentials(url)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                remote = self._git.remote(url, project, self._installation)
                head = await self._git.current_head(remote, revision)
        except (GatewayError, TimeoutError) as error:
            cause = str(error) or f"no answer in {TIMEOUT_SECONDS} s"
            log.warning("a sync is not pinned to a commit", extra={"fields": {"repository": shown_url, "cause": cause}})
            return revision
        if head is None:
            raise BadUserInput(f"{shown_url} has no branch, tag or commit that matches {revision[:100]!r}")
        return head.commit
