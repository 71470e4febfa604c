"""Reads deployments, their tiers and their profiles' versions from Palette.

Palette has no batch read and allows few requests, so a deployment's state is taken from its project's list.
"""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self, TypeVar

from cachetools import LRUCache

from gateway.errors import GatewayError, LimitExceeded
from gateway.model.palette import PaletteApp
from gateway.runtime.ttl_cache import SingleFlightTtlCache
from gateway.runtime.yielding import LoopYielder
from gateway.sources.palette_api.options import PaletteOptions
from gateway.sources.palette_api.records import (
    ANY_PROJECT,
    Deployment,
    DeploymentKey,
    Details,
    RawDeployment,
    RawPage,
    RawProfilePage,
    RawProjects,
    Tier,
    read_deployment,
    read_details,
    read_latest_versions,
)
from gateway.sources.palette_api.transport import PaletteHttp, Request, invalid, unavailable

K = TypeVar("K")
V = TypeVar("V")

DEFAULT_PROJECT = "Default"
PAGE_SIZE = 50  # the largest that Palette allows
MAX_DEPLOYMENTS = 100_000  # in one project
MAX_SEARCHED_PROJECTS = 50  # each costs at least one request, whenever a deployment is missing
LIST_TIMEOUTS = 6  # a long list runs on for this many timeouts, so that a later query finds it done
PROJECTS_SECONDS = 60
CONCURRENT_SINGLE_READS = 8  # more would crowd the lists out of the rate limiter's queue
_OLDEST_FIRST = {"sort": [{"field": "creationTimestamp", "order": "asc"}]}  # A new one then moves no other.
_UID = re.compile(r"[0-9a-f]{24}")
_ONE_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")  # safe in a path and in a header


class _Listing(NamedTuple):
    deployments: dict[str, Deployment]
    error_if_absent: GatewayError | None  # set if the list is incomplete, so that an unlisted deployment may exist


class _LatestVersions(NamedTuple):
    by_profile_uid: dict[str, str | None]
    error_if_absent: GatewayError | None


def _scope(project: str | None) -> str:
    return "the tenant" if project is None else f"project {project}"


class PaletteApi:
    """The client, used as an async context manager. Its reads return an error in place of each result that failed."""

    def __init__(self, options: PaletteOptions) -> None:
        self._options = options
        self._projects = SingleFlightTtlCache(self._read_projects, PROJECTS_SECONDS, size=1)
        self._listings = SingleFlightTtlCache(self._read_listing, options.cache_seconds, size=1024)
        self._details = SingleFlightTtlCache(self._read_details, options.cache_seconds, size=10_000)
        self._profiles = SingleFlightTtlCache(self._read_profiles, options.cache_seconds, size=1024)
        self._found_in = LRUCache[str, str | None](MAX_DEPLOYMENTS)  # the project, by the deployment's UID
        self._single_reads = asyncio.Semaphore(CONCURRENT_SINGLE_READS)

    async def __aenter__(self) -> Self:
        self._transport = PaletteHttp(self._options)
        return self

    async def __aexit__(self, *_: object) -> None:
        for reads in (self._details, self._profiles, self._listings, self._projects):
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
        project = own or projects.get(f"provider-config/{app.provider_config}") or projects.get("*", ANY_PROJECT)
        return DeploymentKey(project, app.uid)

    async def deployments(self, keys: Iterable[DeploymentKey]) -> list[Deployment | GatewayError | None]:
        """Return each key's deployment, or None where Palette has no such deployment."""
        keys = list(keys)
        deadline = self._deadline()
        mapped = [key for key in keys if key.project != ANY_PROJECT]
        unmapped = {key.uid for key in keys if key.project == ANY_PROJECT}
        listed, searched = await asyncio.gather(self._look_up(mapped, deadline), self._search(unmapped, deadline))
        in_order = iter(listed)
        return [searched[key.uid] if key.project == ANY_PROJECT else next(in_order) for key in keys]

    async def _search(self, uids: set[str], deadline: float) -> Mapping[str, Deployment | GatewayError | None]:
        """Look for each deployment where it was last found or in the default project, and then in all the others."""
        if not uids:
            return {}
        projects = await self._project_names(deadline)
        if isinstance(projects, GatewayError):
            return dict.fromkeys(uids, projects)
        first = DEFAULT_PROJECT if DEFAULT_PROJECT in projects else projects[0]
        likely = [DeploymentKey(self._found_in.get(uid, first), uid) for uid in uids]
        results = {key.uid: result for key, result in zip(likely, await self._look_up(likely, deadline), strict=True)}
        missing = {uid for uid, result in results.items() if not isinstance(result, Deployment)}
        if not missing:
            return results

        reads = {project: self._listings.get(project) for project in projects[:MAX_SEARCHED_PROJECTS]}
        doubts: list[GatewayError] = []
        if len(projects) > MAX_SEARCHED_PROJECTS:
            doubts.append(unavailable("searching the projects", f"there are more than {MAX_SEARCHED_PROJECTS}"))
        for project, listing in (await self._wait_until(reads, "listing deployments", deadline)).items():
            if isinstance(listing, GatewayError):
                doubts.append(listing)
                continue
            if listing.error_if_absent:
                doubts.append(listing.error_if_absent)
            for uid in missing.intersection(listing.deployments):
                results[uid], self._found_in[uid] = listing.deployments[uid], project
                missing.remove(uid)
        unknown = None
        if doubts:
            unknown = type(doubts[0])(f"{doubts[0]}. So the deployment's project is unknown; set --palette-project")
        return results | dict.fromkeys(missing, unknown)

    async def _project_names(self, deadline: float) -> list[str] | GatewayError:
        """Return the projects that the key may see. One that has no name to itself is given by its UID."""
        listed = (await self._wait_until({None: self._projects.get(None)}, "listing projects", deadline))[None]
        if isinstance(listed, GatewayError):
            return listed
        projects = [item.metadata for item in listed.items or ()]
        if not projects:
            return invalid("finding the deployment's project", "the API key sees no project; set --palette-project")
        uses = Counter(project.name for project in projects)
        return [project.name if project.name and uses[project.name] == 1 else project.uid for project in projects]

    async def _look_up(self, keys: Sequence[DeploymentKey], deadline: float) -> list[Deployment | GatewayError | None]:
        reads = {project: self._listings.get(project) for project in {key.project for key in keys}}
        listings = await self._wait_until(reads, "listing deployments", deadline)
        results: list[Deployment | GatewayError | None] = []
        for key in keys:
            listing = listings[key.project]
            if isinstance(listing, GatewayError):
                results.append(listing)
            else:
                results.append(listing.deployments.get(key.uid, listing.error_if_absent))
        return results

    async def tiers(self, keys: Iterable[DeploymentKey]) -> list[tuple[Tier, ...] | GatewayError | None]:
        return [each.tiers if isinstance(each, Details) else each for each in await self._details_of(keys)]

    async def paused(self, keys: Iterable[DeploymentKey]) -> list[bool | GatewayError | None]:
        return [each.paused if isinstance(each, Details) else each for each in await self._details_of(keys)]

    async def latest_profile_versions(self, deployments: Sequence[Deployment]) -> list[str | GatewayError | None]:
        """Return the highest version of each deployment's profile, from the list of its project's profiles."""
        reads = {project: self._profiles.get(project) for project in {each.key.project for each in deployments}}
        listings = await self._wait_until(reads, "listing profiles", self._deadline())
        results: list[str | GatewayError | None] = []
        for deployment in deployments:
            listing = listings[deployment.key.project]
            if isinstance(listing, GatewayError):
                results.append(listing)
            else:
                results.append(listing.by_profile_uid.get(deployment.profile_uid or "", listing.error_if_absent))
        return results

    async def _details_of(self, keys: Iterable[DeploymentKey]) -> list[Details | GatewayError | None]:
        """Read each key's details with one request. Keys that the rate limit cannot serve in time fail at once."""
        keys = list(keys)
        reads = {}
        yielder = LoopYielder()
        budget = max(1, int(self._options.requests_per_second * self._options.timeout_seconds))
        for key in keys:
            if len(self._details.in_flight) < budget or self._details.find(key):
                reads[key] = self._details.get(key)
            await yielder.yield_if_due()
        found = await self._wait_until(reads, "reading tiers", self._deadline())
        too_many = LimitExceeded(
            f"Palette API: tiers and paused cost a request for each app, and the rate limit allows {budget} at a time; "
            "select them for fewer apps"
        )
        return [found.get(key, too_many) for key in keys]

    def _deadline(self) -> float:
        return time.monotonic() + self._options.timeout_seconds

    async def _wait_until(
        self, reads: Mapping[K, asyncio.Task[V]], step: str, deadline: float
    ) -> dict[K, V | GatewayError]:
        seconds = self._options.timeout_seconds
        if waiting := [read for read in reads.values() if not read.done()]:
            await asyncio.wait(waiting, timeout=max(0, deadline - time.monotonic()))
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

    async def _read_profiles(self, project: str | None) -> _LatestVersions:
        """List the profiles by offset, as Palette's SDK does, where it follows a token for other lists."""
        step = f"listing the profiles of {_scope(project)}"
        seconds = LIST_TIMEOUTS * self._options.timeout_seconds
        deadline = time.monotonic() + seconds
        project_uid = await self._project_uid(project)
        latest: dict[str, str | None] = {}
        listed: set[str] = set()
        offset = expected = 0
        while True:
            query = {"limit": str(PAGE_SIZE), "offset": str(offset)}
            request = Request(step, "/v1/dashboard/appProfiles", project_uid, query, _OLDEST_FIRST)
            response = await self._transport.send(request)
            if response.is_not_found and not offset:
                return _LatestVersions({}, None)
            page = response.decode(RawProfilePage)
            items, before = page.app_profiles or [], len(listed)
            for raw in items:
                listed.add(raw.metadata.uid)
                latest |= read_latest_versions(raw)
            offset += len(items)
            expected = max(expected, (page.listmeta and page.listmeta.count) or 0)
            has_more = offset < expected if expected else len(items) >= PAGE_SIZE
            if not (items and has_more):
                break
            if len(listed) == before or len(listed) > MAX_DEPLOYMENTS:
                raise invalid(step, "its pages do not end")
            if time.monotonic() > deadline:
                raise unavailable(step, f"its pages did not end in {seconds:g} s")
        if len(listed) < expected:
            return _LatestVersions(latest, unavailable(step, "the list is incomplete, and this profile is not in it"))
        return _LatestVersions(latest, None)

    async def _read_details(self, key: DeploymentKey) -> Details | None:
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
        return read_details(raw)
