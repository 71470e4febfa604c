"""Finds out whether a remote lets in a set of credentials, by listing its HEAD, and remembers the answer."""

import asyncio
import math
import os
import time
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache

from gateway.errors import Forbidden, GatewayError, SourceUnavailable
from gateway.runtime.single_flight import SingleFlight
from gateway.sources.git.fetching import LISTING_SECONDS
from gateway.sources.git.github import uses_app
from gateway.sources.git.isolation import IsolatedGitAuth
from gateway.sources.git.processes import GitError
from gateway.sources.git.remotes import RemoteCredentials
from gateway.sources.git.repositories import GitResources
from gateway.sources.git.transport import GitAuth, is_access_denied

CURRENT_SECONDS = 300  # an answer that is older is not used before the remote has been asked again
TRUST_SECONDS = 3600  # how long the last success counts while the remote cannot be reached
_MAX_REMOTES = 20_000


class Probe(NamedTuple):
    credentials: RemoteCredentials
    is_isolated: bool  # the gateway's own git and SSH set-up is left out


class _Answer(NamedTuple):
    error: GatewayError | None
    asked_at: float
    succeeded_at: float  # minus infinity if the remote has refused the credentials since


class Probes:
    def __init__(self, resources: GitResources) -> None:
        self._resources = resources
        self._answers: LRUCache[Probe, _Answer] = LRUCache(_MAX_REMOTES)
        self._running: SingleFlight[Probe, None] = SingleFlight()

    async def require_success(self, probe: Probe) -> None:
        """Raise Forbidden if the remote refuses the credentials, and SourceUnavailable if that is unknown.

        An answer is renewed in the background, so that only the first use of a remote waits for it.
        """
        options, answer = self._resources.options, self._answers.get(probe)
        age = time.monotonic() - answer.asked_at if answer else math.inf
        renew_seconds = options.retry_seconds if answer and answer.error else options.poll_seconds
        if age > min(renew_seconds, CURRENT_SECONDS):
            asking = self._resources.tasks.own(self._running.start(probe, lambda: self._renew(probe)))
            if age > CURRENT_SECONDS:
                await asyncio.wait([asking], timeout=options.silence_seconds)
                answer = self._answers.get(probe)
        if answer and time.monotonic() - answer.succeeded_at < TRUST_SECONDS:
            return
        if answer and answer.error:
            raise type(answer.error)(*answer.error.args)
        raise SourceUnavailable(f"it has not answered in {options.silence_seconds:g} s")

    async def _renew(self, probe: Probe) -> None:
        last = self._answers.get(probe)
        error = await self._ask(probe, is_retry=bool(last and last.error))
        succeeded_at = now = time.monotonic()
        if error:
            succeeded_at = last.succeeded_at if last and not isinstance(error, Forbidden) else -math.inf
        self._answers[probe] = _Answer(error, now, succeeded_at)

    async def _ask(self, probe: Probe, *, is_retry: bool) -> GatewayError | None:
        resources, credentials = self._resources, probe.credentials
        address = credentials.address
        if probe.is_isolated and address.scheme == "ssh" and not credentials.secret.ssh_private_key:
            unread = credentials.secrets_error
            return Forbidden(f"its Secrets could not be read: {unread}" if unread else "no Secret has an SSH key")
        try:
            token = await resources.tokens.get(credentials) if uses_app(credentials.secret) else ""
        except SourceUnavailable as error:
            return error.with_traceback(None)
        auth = IsolatedGitAuth(credentials, token) if probe.is_isolated else GitAuth(credentials, token)
        try:
            async with resources.network.hold(f"{address.host}:{address.port}", is_retry=is_retry):
                await resources.runner.run(
                    Path(os.devnull),
                    lambda job: auth.run(job, "ls-remote", "--", address.url, "HEAD"),
                    network=True,
                    seconds=min(LISTING_SECONDS, resources.options.timeout_seconds),
                )
        except GitError as error:
            if not is_access_denied(str(error)):
                return SourceUnavailable(auth.explain(error))
            if token:
                resources.tokens.forget(credentials)
            return Forbidden(auth.explain(error))
        return None
