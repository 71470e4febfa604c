"""The term `usesImage`, which the app's own record decides."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from gateway.errors import BadUserInput, GatewayError, SourceUnavailable
from gateway.formats.images import parse_image
from gateway.model.application import App
from gateway.runtime.results import map_each
from gateway.search.matches import Match, Search
from gateway.search.versions import WantedVersion

_NAME = re.compile(r"[\w.-]{1,255}(:\d{1,5}(?=/))?(/[\w.-]{1,255}){0,20}", re.ASCII)
_OFTEN_WITHOUT_PODS = frozenset(("CronJob", "Job", "CronWorkflow", "ScaledJob"))
_WORKLOADS = _OFTEN_WITHOUT_PODS | {
    *("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Pod"),
    *("Rollout", "DeploymentConfig"),
}


class UsesImage:
    def __init__(self, wanted: Mapping[str, Any]) -> None:
        name, version = wanted["name"].strip().lstrip("/"), wanted.get("version")
        if not _NAME.fullmatch(name):
            raise BadUserInput("where.usesImage.name: expected a repository such as `nginx`; a tag goes in `version`")
        self._repository = parse_image(name).repository.lower()
        self._ending = f"/{name.lower()}"
        self._last_part = name.lower().rpartition("/")[2]
        self._version = None if version is None else WantedVersion(version, "where.usesImage.version")
        self._matches_image = lru_cache(maxsize=1024)(self._matches_reference)

    async def __call__(self, search: Search, apps: Sequence[App]) -> list[Match]:
        return await map_each(apps, self._matches_app)

    def _matches_app(self, app: App) -> Match:
        doubt: Match = False
        for image in app.images + app.operation.images if app.operation else app.images:
            if self._last_part in image.lower():
                match = self._matches_image(image)
                if match is True:
                    return True
                doubt = doubt or match
        return doubt or _unreported_images(app) or False

    def _matches_reference(self, text: str) -> Match:
        image, version = parse_image(text), self._version
        repository = image.repository.lower()
        if repository != self._repository and not f"/{repository}".endswith(self._ending):
            return False
        if version is None:
            return True
        tag = image.tag or (None if image.digest else "latest")
        match = version.admits(image.digest if version.is_digest else tag)
        if match is None:
            return SourceUnavailable(f"the reference {text[:200]} does not tell whether the image is {version.text}")
        return match


def _unreported_images(app: App) -> GatewayError | None:
    """Say why the app may use an image that Argo CD reports neither as running nor as applied."""
    operation = app.operation
    if operation and operation.images and operation.applied_in_full and not operation.skips_synced:
        return None
    if not app.images and app.sync in (None, "Unknown"):
        return SourceUnavailable("Argo CD has not compared it, and reports no images")
    kinds = _OFTEN_WITHOUT_PODS if app.images else _WORKLOADS
    if kinds.isdisjoint(app.resource_table.kinds):
        return None
    return SourceUnavailable("it has a workload that may have no pod, and its last sync did not record every image")
