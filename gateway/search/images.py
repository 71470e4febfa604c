"""The term `usesImage`, which the app's own record decides."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from gateway.errors import BadUserInput, GatewayError, SourceUnavailable
from gateway.formats.images import parse_image
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.runtime.yielding import in_chunks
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
        self._judge_image = lru_cache(maxsize=1024)(self._judge_reference)

    async def __call__(self, joins: Joins, apps: Sequence[App]) -> list[bool | GatewayError]:
        results: list[bool | GatewayError] = []
        async for chunk in in_chunks(apps):
            results += map(self._judge_app, chunk)
        return results

    def _judge_app(self, app: App) -> bool | GatewayError:
        doubt: bool | GatewayError = False
        for image in app.images + app.operation.images if app.operation else app.images:
            if self._last_part in image.lower():
                verdict = self._judge_image(image)
                if verdict is True:
                    return True
                doubt = doubt or verdict
        return doubt or _unreported_images(app) or False

    def _judge_reference(self, text: str) -> bool | GatewayError:
        image, version = parse_image(text), self._version
        repository = image.repository.lower()
        if repository != self._repository and not f"/{repository}".endswith(self._ending):
            return False
        if version is None:
            return True
        tag = image.tag or (None if image.digest else "latest")
        verdict = version.admits(image.digest if version.is_digest else tag)
        if verdict is None:
            return SourceUnavailable(f"the reference {text[:200]} does not tell whether the image is {version.text}")
        return verdict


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
