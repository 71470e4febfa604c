"""Reads deployments and their tiers from Palette.

Palette has no batch read and allows few requests, so a deployment's state is taken from its project's list.
"""

import asyncio
import re
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self, TypeVar

from gateway.errors import GatewayError, LimitExceeded
from gateway.model.palette import PaletteApp
from gateway.runtime.ttl_cache import SingleFlightTtlCache
from gateway.runtime.yielding import LoopYielder
from gateway.sources.palette_api.options import PaletteOptions
from gateway.sources.palette_api.records import (
    Deployment,
    DeploymentKey,
    RawDeployment,
    RawPage,
    RawProjects,
    Tier,
    read_deployment,
    read_tiers,
)
from gateway.sources.palette_api.transport import PaletteHttp, Request, invalid, unavailable

K = TypeVar("K")
V = TypeVar("V")

DEFAULT_PROJECT = "Default"
PAGE_SIZE = 50  # the largest that Palette allows
MAX_DEPLOYMENTS = 100_000  # in one project
LIST_TIMEOUTS = 6  # a long list runs on for this many timeouts, so that a later query finds it done
PROJECTS_SECONDS = 60
CONCURRENT_SINGLE_READS = 8  # more would crowd the lists out of the rate limiter's queue
_OLDEST_FIRST = {"sort": [{"field": "creationTimestamp", "order": "asc"}]}  # A new one then moves no other.
_UID = re.compile(r"[0-9a-f]{24}")
_ONE_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")  # safe in a path and in a header


class _Listing(NamedTuple):
    deployments: dict[str, Deployment]
    error_if_absent: GatewayError | None  # set if the list is incomplete, so that an unlisted deployment may exist


def _scope(project: str | None) -> str:
    return "the tenant" if project is None else f"project {project}"


class PaletteApi:
    """The client, used as an async context manager. Its reads return an error in place of each result that failed."""

    def __init__(self, options: PaletteOptions) -> None:
        self._options = options
        self._projects = SingleFlightTtlCache(self._read_projects, PROJECTS_SECONDS, size=1)
        self._listings = SingleFlightTtlCache(self._read_listing, options.cache_seconds, size=1024)
        self._tiers = SingleFlightTtlCache(self._read_tiers, options.cache_seconds, size=10_000)
        self._single_reads = asyncio.Semaphore(CONCURRENT_SINGLE_READS)

    async def __aenter__(self) -> Self:
        self._transport = PaletteHttp(self._options)
        return self

    async def __aexit__(self, *_: object) -> None:
        for reads in (self._tiers, self._listings, self._projects):
            await reads.close()
        await self._transport.close()

    def key_for(self, app: PaletteApp) -> DeploymentKey | None:
        """Return the scope and UID under which Palette holds the app, or None while it has no UID."""
        if app.uid is None:
            return None
        # The deployment is where it was observed, even if the spec has since been edited to another scope.
        scope = (app.observed and app.observed.cluster_context) or app.desired.cluster_context
        if scope == "tenant":
            return DeploymentKey(None, app.uid)
        projects = self._options.projects
        own = app.namespace and projects.get(f"namespace/{app.namespace}")
        project = own or projects.get(f"provider-config/{app.provider_config}") or projects.get("*", DEFAULT_PROJECT)
        return DeploymentKey(project, app.uid)

    async def deployments(self, keys: Iterable[DeploymentKey]) -> list[Deployment | GatewayError | None]:
        """Return each key's deployment, or None where Palette has no such deployment."""
        keys = list(keys)
        reads = {project: self._listings.get(project) for project in {key.project for key in keys}}
        listings = await self._wait_with_timeout(reads, "listing deployments")
        results: list[Deployment | GatewayError | None] = []
        for key in keys:
            listing = listings[key.project]
            if isinstance(listing, GatewayError):
                results.append(listing)
            else:
                results.append(listing.deployments.get(key.uid, listing.error_if_absent))
        return results

    async def tiers(self, keys: Iterable[DeploymentKey]) -> list[tuple[Tier, ...] | GatewayError | None]:
        """Read each key's tiers with one request. Keys that the rate limit cannot serve in time fail at once."""
        keys = list(keys)
        reads = {}
        yielder = LoopYielder()
        budget = max(1, int(self._options.requests_per_second * self._options.timeout_seconds))
        for key in keys:
            if len(self._tiers.in_flight) < budget or self._tiers.find(key):
                reads[key] = self._tiers.get(key)
            await yielder.yield_if_due()
        found = await self._wait_with_timeout(reads, "reading tiers")
        too_many = LimitExceeded(
            f"Palette API: tiers cost a request for each app, and the rate limit allows {budget} at a time; "
            "select tiers for fewer apps"
        )
        return [found.get(key, too_many) for key in keys]

    async def _wait_with_timeout(self, reads: Mapping[K, asyncio.Task[V]], step: str) -> dict[K, V | GatewayError]:
        seconds = self._options.timeout_seconds
        if waiting := [read for read in reads.values() if not read.done()]:
            await asyncio.wait(waiting, timeout=seconds)
        late = unavailable(step, f"no complete answer in {seconds:g} s")
        return {key: read.result() if read.done() else late for key, read in reads.items()}

    async def _read_projects(self, _: None) -> RawProjects:
        response = await self._transport.send(Request("listing projects", "/v1/dashboard/projects/metadata"))
        return response.decode(RawProjects)

    async def _project_uid(self, project: str | None) -> str | None:
        if project is None or _UID.fullmatch(project):
            return project
        listed = await asyncio.shield(self._projects.get(None))
        if isinstance(listed, GatewayError):
            raise listed
        uids = {item.metadata.uid for item in listed.items or () if project in (item.metadata.name, item.metadata.uid)}
        step = f"finding project {project}"
        if len(uids) != 1:
            raise invalid(step, f"the API key sees {len(uids)} projects of that name; set --palette-project")
        (uid,) = uids
        if not _ONE_WORD.fullmatch(uid):
            raise invalid(step, "its UID is malformed")
        return uid

    async def _read_listing(self, project: str | None) -> _Listing:
        step = f"listing the deployments of {_scope(project)}"
        seconds = LIST_TIMEOUTS * self._options.timeout_seconds
        deadline = time.monotonic() + seconds
        project_uid = await self._project_uid(project)
        found: dict[str, Deployment] = {}
        query = {"limit": str(PAGE_SIZE)}
        expected = 0
        while True:
            request = Request(step, "/v1/dashboard/appDeployments", project_uid, query, _OLDEST_FIRST)
            response = await self._transport.send(request)
            if response.is_not_found and "continue" not in query:
                return _Listing({}, None)  # This is how Palette answers for a scope that has no deployments.
            page = response.decode(RawPage)
            before = len(found)
            items, meta = page.app_deployments or [], page.listmeta
            found.update((raw.metadata.uid, read_deployment(raw, project)) for raw in items)
            # Keep the largest count: a deletion between pages lowers it, and may move an item to a page already read.
            expected = max(expected, (meta and meta.count) or 0)
            if not (meta and meta.next_page):
                break
            if len(found) == before or len(found) > MAX_DEPLOYMENTS:
                raise invalid(step, "its pages do not end")
            if time.monotonic() > deadline:
                raise unavailable(step, f"its pages did not end in {seconds:g} s")
            query = query | {"continue": meta.next_page}
        if len(found) < expected or (meta is None and len(items) >= PAGE_SIZE):
            return _Listing(found, unavailable(step, "the list is incomplete, and this deployment is not in it"))
        return _Listing(found, None)

    async def _read_tiers(self, key: DeploymentKey) -> tuple[Tier, ...] | None:
        step = f"reading deployment {key.uid[:100]!r} of {_scope(key.project)}"
        if not _ONE_WORD.fullmatch(key.uid):  # The UID comes from an annotation, which users can write.
            raise invalid(step, "that is not a UID")
        request = Request(step, f"/v1/appDeployments/{key.uid}", await self._project_uid(key.project))
        try:
            async with asyncio.timeout(self._options.timeout_seconds), self._single_reads:
                response = await self._transport.send(request)
        except TimeoutError:
            raise unavailable(step, f"no answer in {self._options.timeout_seconds:g} s") from None
        if response.is_not_found:
            return None
        raw = response.decode(RawDeployment)
        if raw.metadata.uid != key.uid:
            raise invalid(step, "the reply is about another deployment")
        return read_tiers(raw)
