"""The checks that every transport makes before it runs an operation: authentication, rate limits and capacity."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, NamedTuple

import graphql
from aiolimiter import AsyncLimiter
from cachetools import LRUCache
from starlette.requests import HTTPConnection

from gateway.access.caller import Caller, UserInfoEndpoint
from gateway.errors import BadUserInput, SourceUnavailable, Unauthenticated
from gateway.graph.engine import Engine
from gateway.graph.execution.planning import Plan
from gateway.graph.execution.replies import RequestError
from gateway.graph.memory import Overloaded
from gateway.http.bad_tokens import BadTokenLimiter
from gateway.http.errors import RateLimited
from gateway.http.options import HttpOptions
from gateway.http.parameters import Parameters, PersistedQueries
from gateway.runtime.yielding import LoopYielder

if TYPE_CHECKING:
    from gateway.access.authentication import Authenticator

_RECHECK_SECONDS = 60  # a token can be revoked before it expires
_OPEN_FIELDS = {"_service", "__typename"}  # a router composes before it has any user's token
MAX_UNAUTHENTICATED_BYTES = 1_000  # the most that is read of a request without a token
DECODED_GROWTH = 16  # JSON made of tiny values takes about this many times its size once decoded
_LARGE_REQUEST_BYTES = 2_000
_BYTES_PER_CHARACTER = 100  # the memory that a document's syntax tree and plan take
_DENSE_CHARACTERS = 10_000  # a longer document is mostly strings, as its tokens are limited
_ORDINARY_PLAN_BYTES = 2**17


class Requester(NamedTuple):
    caller: Caller | None
    key: str  # the user or address that its requests are counted against
    trusted: bool  # False when authentication is on and no token came


def bearer_token(header: str | None) -> str | None:
    if header is None:
        return None
    scheme, _, token = header.strip().partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("Authorization: expected `Bearer <token>`")
    return token.strip()


def _identity(caller: Caller, left_out: Collection[UserInfoEndpoint]) -> object:
    """Return the caller's subject and groups. The groups are sorted, since a TokenReview may reorder them."""
    groups = caller.claims.get("groups")
    learnt = {endpoint: each for endpoint, each in caller.user_info_groups.items() if endpoint not in left_out}
    return caller.subject, sorted(map(str, groups)) if isinstance(groups, list) else groups, learnt


def no_token() -> Unauthenticated:
    return Unauthenticated("Authorization: a bearer token is required")


class Admission:
    def __init__(self, engine: Engine, authenticator: "Authenticator | None", options: HttpOptions) -> None:
        self.engine, self.options, self._authenticator = engine, options, authenticator
        self.closing = asyncio.Event()
        self.requests = 0
        self.subscriptions: Counter[str] = Counter()
        self._rates: LRUCache[str, AsyncLimiter] = LRUCache(10_000)
        self._bad_tokens: BadTokenLimiter | None = None
        if authenticator:
            self._bad_tokens = BadTokenLimiter(authenticator.authenticate, options.max_bad_tokens_per_second)
        self._persisted = PersistedQueries()
        self._large_request_lock = asyncio.Lock()

    @property
    def authenticates(self) -> bool:
        return self._authenticator is not None

    async def identify(self, connection: HTTPConnection, token: str | None) -> Requester:
        address = connection.client.host if connection.client else ""
        if self._bad_tokens and token is not None:
            with self.request_slot():  # the request's unread body takes memory while this waits
                caller = await self._bad_tokens.authenticate(token, address)
            return Requester(caller, f"user {caller.subject}", trusted=True)
        return Requester(None, f"address {address}", trusted=not self._authenticator)

    @asynccontextmanager
    async def large_request_lock(self, size: int) -> AsyncIterator[None]:
        """Let one large request at a time be decoded or parsed, since that work cannot yield to the event loop.

        The lock is then held for as long again as the work took, which leaves that time to small requests.
        """
        if size < _LARGE_REQUEST_BYTES:
            yield
            return
        with self.request_slot():
            await self._large_request_lock.acquire()
        started = time.thread_time()
        try:
            yield
        finally:
            if (spent := time.thread_time() - started) > LoopYielder.SLICE_SECONDS:
                asyncio.get_running_loop().call_later(spent, self._large_request_lock.release)
            else:
                asyncio.get_running_loop().call_soon(self._large_request_lock.release)

    async def prepare(self, requester: Requester, parameters: Parameters, size: int) -> Plan:
        if not requester.trusted:
            return self._prepare_unauthenticated(parameters, size)
        text = self._persisted.text(parameters)
        async with self.large_request_lock(size if parameters.query else size + len(text)):
            view = self.engine.view(requester.caller)
            plan = self.engine.prepare(text, parameters.operation_name, parameters.variables, view)
        self._persisted.remember(parameters)
        return plan

    def _prepare_unauthenticated(self, parameters: Parameters, size: int) -> Plan:
        if size > MAX_UNAUTHENTICATED_BYTES:
            raise no_token()
        try:
            plan = self.engine.prepare(parameters.query or "", parameters.operation_name, parameters.variables)
        except (RequestError, BadUserInput):
            raise no_token() from None
        names = [step.name for step in plan.steps]
        is_query = plan.operation.operation is graphql.OperationType.QUERY
        if not (is_query and "_service" in names and _OPEN_FIELDS.issuperset(names) and plan.cost <= 4):
            raise no_token()
        return plan

    async def check_rate_limit(self, requester: Requester) -> None:
        limit = self.options.max_requests_per_second
        rate = self._rates.get(requester.key) or self._rates.setdefault(requester.key, AsyncLimiter(limit, 1))
        if not rate.has_capacity():
            raise RateLimited(f"your requests are over the limit max-requests-per-second of {limit:,}")
        await rate.acquire()

    @contextmanager
    def request_slot(self) -> Iterator[None]:
        if self.requests >= (limit := self.options.max_concurrent_requests):
            raise Overloaded(f"the gateway is at the limit max-concurrent-requests of {limit:,}")
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1

    @contextmanager
    def slot_for(self, requester: Requester, plan: Plan, unleased_bytes: int = 0) -> Iterator[None]:
        """Hold a slot, and memory for the plan. `unleased_bytes` is the request's size, if no lease covers it yet."""
        is_subscription = plan.operation.operation is graphql.OperationType.SUBSCRIPTION
        characters = min(len(plan.operation.loc.source.body), _DENSE_CHARACTERS) if plan.operation.loc else 0
        with (
            self._subscription_slot(requester) if is_subscription else self.request_slot(),
            self.engine.memory.lease() as lease,
        ):
            size = characters * _BYTES_PER_CHARACTER + unleased_bytes * DECODED_GROWTH
            lease.reserve(size, ordinary=_ORDINARY_PLAN_BYTES if is_subscription else size)
            yield

    @contextmanager
    def _subscription_slot(self, requester: Requester) -> Iterator[None]:
        if self.closing.is_set():
            raise shutting_down()
        if self.subscriptions[requester.key] >= (limit := self.options.max_subscriptions_per_caller):
            raise RateLimited(f"you are at the limit max-subscriptions-per-caller of {limit:,}")
        if self.subscriptions.total() >= (limit := self.options.max_subscriptions):
            raise Overloaded(f"the gateway is at the limit max-subscriptions of {limit:,}")
        self.subscriptions[requester.key] += 1
        try:
            yield
        finally:
            self.subscriptions[requester.key] -= 1
            if not self.subscriptions[requester.key]:
                del self.subscriptions[requester.key]

    async def wait_for_disconnect_reason(self, requester: Requester) -> Unauthenticated | SourceUnavailable:
        """Wait until a long-lived connection must end, and return the reason."""
        caller = requester.caller
        while True:
            seconds_left = caller.expires_at - time.time() if caller and caller.expires_at else _RECHECK_SECONDS
            if seconds_left <= 0:
                return Unauthenticated("the token has expired")
            try:
                await asyncio.wait_for(self.closing.wait(), min(seconds_left, _RECHECK_SECONDS))
                return shutting_down()
            except TimeoutError:
                pass
            try:
                if caller and self._authenticator and seconds_left >= _RECHECK_SECONDS:
                    now = await self._authenticator.authenticate(caller.token)
                    unknown = now.unreachable_endpoints  # An outage is no change of groups.
                    if _identity(now, unknown) != _identity(caller, unknown):
                        return Unauthenticated("the token's user or groups have changed")
            except Unauthenticated as error:
                return error
            except SourceUnavailable:
                pass  # the token was good at the last check, and its expiry is still enforced


def shutting_down() -> SourceUnavailable:
    return SourceUnavailable("this replica is shutting down; subscribe again")
