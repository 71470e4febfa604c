"""Polls for each plane's release of Argo CD, and for the versions and APIs of its clusters."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from gateway.errors import GatewayError
from gateway.fleet.plane import Plane
from gateway.model.kinds import Kind
from gateway.model.plane_info import VersionSource
from gateway.runtime.retry import backoff
from gateway.runtime.tasks import BackgroundTasks
from gateway.settings import Settings
from gateway.sources.argocd_api import ArgoCdApi
from gateway.sources.kubernetes.application_crd import ApplicationCrd
from gateway.sources.kubernetes.capabilities import discover_capabilities
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.options import WatchOptions
from gateway.startup.planes import Planes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PollTimes:
    """In seconds."""

    interval: float = 60
    first_retry: float = 2
    keep_last_answer: float = 600  # outlasts a restart or an upgrade of either server
    wait_for_argocd: float = 2  # by a command, which may need nothing of Argo CD's API


TIMES = PollTimes()


class _Poll(NamedTuple):
    field: str  # of PlaneInfo
    subject: str
    read: Callable[[], Awaitable[Any]]
    longest_wait: float | None = None  # for its first answer; None leaves that to the requests' own timeouts


async def _version_from_crd(plane: Plane, crd: ApplicationCrd) -> str | None:
    """Read the CRD, unless a better source has named the release."""
    while plane.availability[Kind.CONFIG_MAP].loading:
        await asyncio.sleep(0.01)
    found = plane.argocd_version
    if found and found.source is not VersionSource.CRD:
        return None
    return await crd.argocd_version()


def _polls(settings: Settings, plane: Plane, client: Client | None, api: ArgoCdApi | None) -> Iterator[_Poll]:
    if client:
        timeout = WatchOptions.answer_timeout
        yield _Poll("own_cluster", "the cluster's version and APIs", partial(discover_capabilities, client, timeout))
        read_crd = partial(_version_from_crd, plane, ApplicationCrd(client, timeout))
        yield _Poll("crd_version", "the Application CRD's schema", read_crd)
    if api:
        yield _Poll("api_version", "Argo CD's version", api.version, TIMES.wait_for_argocd)
        has_only_callers_tokens = settings.authenticates and not api.options.token_file
        if not has_only_callers_tokens:
            yield _Poll("clusters", "Argo CD's clusters", api.clusters, TIMES.wait_for_argocd)


async def _run(plane: Plane, poll: _Poll, has_tried: asyncio.Event) -> None:
    """Keep one field of the plane's info current. An answer that has not been confirmed for long becomes unknown."""
    answered_at = time.monotonic()
    retry_delays: Iterator[float] | None = None  # set during an outage
    while True:
        try:
            answer = await poll.read()
        except GatewayError as error:
            if retry_delays is None:
                log.info("Plane %s: %s could not be read: %s", plane.name, poll.subject, error)
                retry_delays = backoff(TIMES.first_retry, TIMES.interval)
            has_expired = time.monotonic() - answered_at > TIMES.keep_last_answer
            if has_expired and getattr(plane.info, poll.field) is not None:
                log.warning("Plane %s: dropping what was known of %s: %s", plane.name, poll.subject, error)
                plane.update_info(replace(plane.info, **{poll.field: None}))
        else:
            answered_at, retry_delays = time.monotonic(), None
            plane.update_info(replace(plane.info, **{poll.field: answer}))
        finally:
            has_tried.set()
        await asyncio.sleep(next(retry_delays) if retry_delays else TIMES.interval)


async def _wait_for_first_try(poll: _Poll, has_tried: asyncio.Event) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(has_tried.wait(), poll.longest_wait)


def start_polling(
    tasks: BackgroundTasks, settings: Settings, planes: Planes, apis: Mapping[str, ArgoCdApi], *, serves: bool
) -> None:
    """Start the polls. A command has only one reply, so for it a plane is loading until each has been tried once."""
    if settings.demo and not settings.argocd_url:
        return  # The demo's stand-in for Argo CD has neither a release nor clusters.
    for name, plane in planes.fleet.planes.items():
        cluster = planes.clusters.get(name)
        for poll in _polls(settings, plane, cluster.client if cluster else None, apis.get(name)):
            has_tried = asyncio.Event()
            tasks.start(f"polling {poll.subject} in the plane {name}", _run(plane, poll, has_tried))
            if not serves:
                plane.first_polls.append(tasks.share(_wait_for_first_try(poll, has_tried)))
