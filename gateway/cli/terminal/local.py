"""Runs a gateway in the command's own process, for a command that was given a source and no URL."""

import asyncio
import gc
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, aclosing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import uvloop

from gateway.cli import startup
from gateway.cli.commands import load_planes
from gateway.cli.terminal.client import Json
from gateway.cli.terminal.failures import Unavailable
from gateway.cli.terminal.progress import idling, progress
from gateway.graph.execution.replies import Reply, RequestError, error_reply
from gateway.settings import Settings
from gateway.startup.app import Gateway, open_gateway
from gateway.startup.planes import Planes, open_planes


class LocalGateway:
    """Its event loop, and so its watch of a cluster, runs only during `execute` and `pause`."""

    def __init__(self, runner: asyncio.Runner, gateway: Gateway) -> None:
        self._runner, self._gateway = runner, gateway
        self._is_loaded = False
        self.is_snapshot = not gateway.settings.reads_cluster

    def pause(self, seconds: float) -> None:
        with idling():
            self._runner.run(asyncio.sleep(seconds))

    def execute(self, document: str, variables: Mapping[str, object], seconds: float | None) -> Json:
        try:
            if not self._is_loaded:
                self._runner.run(asyncio.wait_for(load_planes(self._gateway.fleet), seconds))
                self._is_loaded = True
            with progress("Reading"):
                reply = self._runner.run(asyncio.wait_for(self._execute(document, variables), seconds))
        except TimeoutError:
            raise Unavailable("the source has not answered yet") from None
        # A reply may share its parts with the gateway's caches, and the client edits it.
        return msgspec.json.decode(msgspec.json.encode(reply), type=Json)

    async def _execute(self, document: str, variables: Mapping[str, object]) -> Reply:
        engine = self._gateway.engine
        try:
            plan = engine.prepare(document, None, msgspec.to_builtins(variables), engine.view(None))
            async with aclosing(engine.stream(plan, None)) as replies:
                return await anext(replies)
        except RequestError as error:
            return error_reply(error)


async def _open(stack: AsyncExitStack, settings: Settings, extend: Callable[[Planes], Planes] | None) -> Gateway:
    planes = await stack.enter_async_context(open_planes(settings))
    planes = extend(planes) if extend else planes
    startup.tune_process(settings)
    gc.enable()
    return await stack.enter_async_context(open_gateway(settings, planes))


def prepare_process(config: Path | None, flags: dict[str, Any]) -> Settings:
    """Read the settings, and set up logging and signals. Call it before making any temporary folder."""
    # The command itself reports a plane that it cannot read.
    settings = startup.with_client_limits(startup.read_settings(config, flags, quiet="gateway"))
    # A pipeline is cancelled with SIGTERM, which by default would leave the fetched repositories in a temporary folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    return settings


@contextmanager
def open_local_gateway(settings: Settings, extend: Callable[[Planes], Planes] | None = None) -> Iterator[LocalGateway]:
    stack = AsyncExitStack()
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        try:
            with startup.gc_paused(), progress("Loading"):
                gateway = runner.run(_open(stack, settings, extend))
            yield LocalGateway(runner, gateway)
        finally:
            runner.run(stack.aclose())
