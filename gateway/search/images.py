"""The term `usesImage`. It searches an app's Pods, each object's last report, and else the rendered objects."""

import asyncio
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from gateway.compare.running import is_mixed
from gateway.errors import BadUserInput, GatewayError, SourceUnavailable
from gateway.formats.images import parse_image
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.model.resources import ManagedResource
from gateway.render.manifests.records import Manifests
from gateway.render.state import AppState
from gateway.runtime.results import map_each
from gateway.runtime.yielding import in_chunks
from gateway.search.matches import Inconclusive, Match, Search, either
from gateway.search.versions import WantedVersion
from gateway.search.workloads import KnownImages, known_images

_NAME = re.compile(r"[\w.-]{1,255}(:\d{1,5}(?=/))?(/[\w.-]{1,255}){0,20}", re.ASCII)
_APPS_AT_ONCE = 64
_RENDERING_SECONDS = 15  # for one search, so that it still answers for the other apps
_OUT_OF_TIME = "it has a workload with no Pod, and was not rendered in time. Search again, or narrow `where`"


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
        """Search what Argo CD has reported, and render only the apps with a workload that no Pod shows."""
        installations = search.joins.view.installations()
        indexes = {plane: search.index.of(installation).images for plane, installation in installations.items()}
        to_render: list[tuple[App, KnownImages]] = []

        def by_reports(app: App) -> Match:
            index = indexes[app.plane]
            known = index[app.id] = known_images(app, index.get(app.id))
            match = self._matches_any(known.images)
            if (known.unreported or known.idle) and match is not True:
                to_render.append((app, known))
            return match or (SourceUnavailable(known.doubt) if known.doubt else False)

        matches = await map_each(apps, by_reports)
        if not to_render:
            return matches
        rendered = await self._by_rendering(search.joins, to_render)
        return [either(match, rendered.get(app.id, False)) for app, match in zip(apps, matches, strict=True)]

    async def _by_rendering(self, joins: Joins, apps: list[tuple[App, KnownImages]]) -> dict[str, Match]:
        """Return each app's result, by its id. Renderings are cached, so the next search gets further in its time."""
        matches: dict[str, Match] = dict.fromkeys((app.id for app, _ in apps), SourceUnavailable(_OUT_OF_TIME))
        with suppress(TimeoutError):
            async with asyncio.timeout(_RENDERING_SECONDS):
                async for chunk in in_chunks(apps, _APPS_AT_ONCE):
                    states = [_applied_states(app) for app, _ in chunk]
                    rendered = iter(await joins.manifests([state for each in states for state in each]))
                    for (app, known), own in zip(chunk, states, strict=True):
                        matches[app.id] = _agreed([self._matches_objects(app, known, next(rendered)) for _ in own])
        return matches

    def _matches_objects(self, app: App, known: KnownImages, rendered: Manifests | GatewayError | None) -> Match:
        """Search the rendered objects of the workloads that have no report, or no Pod."""
        resources = app.managed_resources
        idle = [resources[position] for position in known.idle]
        unreported = [resources[position] for position in known.unreported]
        in_idle = self._matches_idle(idle, rendered) if idle else False
        return either(self._matches_unreported(unreported, rendered), in_idle) if unreported else in_idle

    def _matches_idle(self, workloads: list[ManagedResource], rendered: Manifests | GatewayError | None) -> Match:
        """Search for the init containers, which a report leaves out."""
        idle = {(each.kind, each.name) for each in workloads}
        objects = (
            [item for item in rendered.packed if item.key[1::2] in idle] if isinstance(rendered, Manifests) else []
        )
        match = self._matches_any(image for item in objects for image in item.images)
        unseen = idle.difference(item.key[1::2] for item in objects)
        if match or not unseen:
            return match
        subject = f"{'/'.join(min(unseen))} has no Pod that shows its init containers"
        if isinstance(rendered, GatewayError):
            return type(rendered)(f"{subject}, and rendering it failed: {rendered}")
        if rendered is None:
            return SourceUnavailable(f"{subject}, and what was applied is not known")
        return SourceUnavailable(f"{subject}, and {rendered.reason or 'it is not in the applied source'}")

    def _matches_unreported(self, workloads: list[ManagedResource], rendered: Manifests | GatewayError | None) -> Match:
        first = workloads[0]
        subject = f"Argo CD has not reported the images of {first.kind}/{first.name}"
        if isinstance(rendered, GatewayError):
            return type(rendered)(f"{subject}, and rendering it failed: {rendered}")
        if rendered is None:
            return SourceUnavailable(f"{subject}, and what was applied is not known")
        objects = {item.key: item for item in rendered.packed}
        match: Match = SourceUnavailable(f"{subject}, and {rendered.reason}") if rendered.reasons else False
        for workload in workloads:
            group, kind, name = workload.group or "", workload.kind, workload.name
            item = objects.get((group, kind, workload.namespace or "", name)) or objects.get((group, kind, "", name))
            if item:
                match = either(match, self._matches_any(item.images))
            elif workload.requires_pruning or workload.sync != "OutOfSync":  # Any other is yet to be created.
                match = match or SourceUnavailable(f"{kind}/{name} has no report, and is not in the applied source")
        return match

    def _matches_any(self, images: Iterable[str]) -> Match:
        doubt: Match = False
        for image in images:
            if self._last_part in image.lower():
                match = self._matches_image(image)
                if match is True:
                    return True
                doubt = doubt or match
        return doubt

    def _matches_reference(self, text: str) -> Match:
        image, version = parse_image(text), self._version
        repository = image.repository.lower()
        if repository != self._repository and not f"/{repository}".endswith(self._ending):
            return False
        if version is None:
            return True
        tag = image.tag or (None if image.digest else "latest")
        match = version.admits(image.digest) if version.is_digest else version.admits_tag(tag)
        if match is None:
            return Inconclusive(f"the reference {text[:200]} does not tell whether the image is {version.text}")
        return match


def _applied_states(app: App) -> list[AppState]:
    """List the states that a workload may be in. There are several after a sync that changed only some objects."""
    applied = app.applied
    whole = AppState.earlier(app, applied.matched) if applied.matched else AppState.applied(app)
    others = applied.mixed_with or ([()] if is_mixed(app) else [])  # The ledger may know only that a sync failed.
    return [whole, *(AppState.earlier(app, sources) for sources in others)]


def _agreed(matches: list[Match]) -> Match:
    """Return the result that every state gives, or a doubt."""
    for match in matches:
        if isinstance(match, GatewayError):
            return match
    if len(set(matches)) > 1:
        return SourceUnavailable("a sync changed only some of its objects, so it may or may not have the image")
    return matches[0]
