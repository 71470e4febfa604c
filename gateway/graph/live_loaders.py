"""The only way from a caller to Argo CD's API. It checks their rights, chooses the token and counts the calls."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from aiodataloader import DataLoader
from msgspec.structs import replace

from gateway.access.caller import Caller
from gateway.compare.drift import describe_drift
from gateway.compare.objects import ObjectChange
from gateway.errors import BadUserInput, Forbidden, SourceUnavailable
from gateway.fleet.blockers import skip_doubt, skip_reason
from gateway.graph.limits import OperationLimits
from gateway.joins.joins import Joins
from gateway.model.application import App, comparison_error
from gateway.model.metadata import Record
from gateway.render.state import AppState
from gateway.sources.argocd_api import (
    AppRequest,
    ArgoCdApi,
    DriftedObject,
    KubernetesEvent,
    LiveResource,
    Rendering,
    ResourceRef,
)
from gateway.sources.argocd_api.client import Endpoint
from gateway.values.parsing import Values

T = TypeVar("T")


@dataclass(frozen=True)
class LiveSources:
    apis: Mapping[str, ArgoCdApi]  # by plane


class LiveApp(Record, frozen=True):
    """An app whose live state the caller may read."""

    app: App
    api: ArgoCdApi
    request: AppRequest


class AppResource(Record, frozen=True):
    owner: LiveApp
    resource: LiveResource


class LiveLoaders:
    """Lives for one operation, in which each distinct call is made and counted once."""

    def __init__(self, sources: LiveSources, joins: Joins, caller: Caller | None, limits: OperationLimits) -> None:
        self._sources, self._view, self._caller, self._limits = sources, joins.view, caller, limits
        self._joins, self._gate = joins, joins.gate
        self._drift: dict[AppRequest, asyncio.Future[list[ObjectChange]]] = {}
        self._app_ids: set[str] = set()
        self._calls: set[tuple[object, AppRequest]] = set()
        self._loaders: dict[object, DataLoader[AppRequest, Any]] = {}

    def open(self, app: App, *, in_subscription: bool) -> LiveApp | None:
        """Admit an app that came from the caller's view, or return None if its plane has no API. No call is made."""
        api = self._sources.apis.get(app.plane)
        if api is None:
            return None
        if in_subscription:
            raise BadUserInput(
                "`live` is not served in a subscription, since no event would tell when it changes: ask in a query"
            )
        self._view.require_managed(app, f"the live state of {app.name} is not read")
        if app.sync is None:
            # Argo CD caches by name, so until then it may answer for a deleted app of the same name.
            raise SourceUnavailable(f"the live state of {app.name} is unknown: Argo CD has not reconciled it yet")
        return self._admit(app, api, "`live`")

    def _admit(self, app: App, api: ArgoCdApi, subject: str) -> LiveApp:
        request = AppRequest.of(app, self._forwarded_token(api, subject))
        if app.id not in self._app_ids:
            self._limits.check("max_live_apps", len(self._app_ids) + 1, f"the number of apps with {subject}")
            self._app_ids.add(app.id)
        return LiveApp(app, api, request)

    def _forwarded_token(self, api: ArgoCdApi, subject: str) -> str | None:
        if api.options.token_file or self._caller is None:
            return None
        # A cluster is an OIDC issuer too, so a service account's token can also have come in by --oidc-issuer.
        if self._caller.from_kubernetes or "kubernetes.io" in self._caller.claims:
            raise Forbidden(
                f"a Kubernetes token is never sent to Argo CD, so {subject} on plane {api.options.plane} needs "
                "an OIDC token, or a gateway with --argocd-token-file"
            )
        return self._caller.token

    def _load(self, endpoint: Endpoint[T], request: AppRequest) -> Awaitable[T]:
        if (endpoint, request) not in self._calls:
            self._limits.check("max_live_calls", len(self._calls) + 1, "the number of calls to Argo CD's API")
            self._calls.add((endpoint, request))
        if endpoint not in self._loaders:
            self._loaders[endpoint] = DataLoader(endpoint.get_many)
        return asyncio.shield(self._loaders[endpoint].load(request))

    async def resources(self, live: LiveApp, *, unhealthy: bool) -> list[AppResource]:
        tree = await self._load(live.api.trees, live.request)
        if not tree:  # Argo CD stores an empty tree for an app that it cannot look at.
            _require_compared(live.app, "resources")
        return [AppResource(live, each) for each in tree if not unhealthy or each.health not in (None, "Healthy")]

    def drift(self, live: LiveApp) -> Awaitable[list[ObjectChange]]:
        self._gate.require_if_strict(AppState.compared(live.app))  # The desired side is read from its repositories.
        # When Argo CD cannot render an app, it reports every live object as one to prune.
        _require_compared(live.app, "drift")
        installation = self._view.installation_for(live.app)
        if skipped := skip_reason(installation, live.app):
            raise SourceUnavailable(f"the drift of {live.app.name} is not known. {skipped}")
        if may_be_skipped := skip_doubt(installation, live.app):
            self._view.add_warning(SourceUnavailable(f"the drift of {live.app.name} may be old: {may_be_skipped}"))
        if live.request not in self._drift:
            drifted = self._load(live.api.drift, live.request)
            self._drift[live.request] = asyncio.ensure_future(self._described(live.app, drifted))
        return self._drift[live.request]

    async def _described(self, app: App, drifted: Awaitable[Sequence[DriftedObject]]) -> list[ObjectChange]:
        return await describe_drift(self._joins, app, await drifted)

    async def manifests(self, app: App, revisions: tuple[str, ...], *, in_subscription: bool) -> tuple[Values, ...]:
        """Have Argo CD render the app's spec at one revision for each source. The objects are not masked yet."""
        if in_subscription:
            # Subscribers with equal rights share a reply, while an answer belongs to the token that it was read with.
            raise BadUserInput("Argo CD is not asked to render in a subscription: ask in a query")
        self._view.require_managed(app, f"Argo CD is not asked to render {app.name}")
        live = self._admit(app, self._sources.apis[app.plane], "Argo CD's rendering")
        spec = (app.destination, tuple(pinned.source for pinned in app.sources))
        return await self._load(live.api.manifests, replace(live.request, rendering=Rendering(revisions, spec)))

    def events(self, item: AppResource, first: int) -> Awaitable[tuple[KubernetesEvent, ...]] | tuple[()]:
        """Is not a coroutine, so that the resources past the limit on calls fail without a task each."""
        if first < 0:
            raise BadUserInput("events: `first` must not be negative")
        live, resource = item.owner, item.resource
        if resource.uid is None or first == 0:
            return ()
        request = replace(live.request, resource=ResourceRef(resource.namespace, resource.name, resource.uid))
        return asyncio.ensure_future(_first(self._load(live.api.events, request), first))


async def _first(events: Awaitable[tuple[KubernetesEvent, ...]], count: int) -> tuple[KubernetesEvent, ...]:
    return (await events)[:count]


def _require_compared(app: App, what: str) -> None:
    condition = comparison_error(app.conditions)
    if condition or app.sync == "Unknown":
        cause = f"see its {condition.type} condition" if condition else "its sync status is Unknown"
        raise SourceUnavailable(f"Argo CD cannot compare {app.name}, so it does not know its {what}: {cause}")
