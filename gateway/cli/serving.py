"""Runs the command `serve`. It is apart from the others, so that they need not load an HTTP server."""

import logging
import socket

import click

from gateway.cli.commands import load_planes
from gateway.fleet.store import Fleet
from gateway.http import pages
from gateway.settings import Settings
from gateway.startup.planes import Planes
from gateway.startup.server import open_server

log = logging.getLogger(__name__)


async def _log_loaded_planes(fleet: Fleet) -> None:
    await load_planes(fleet)
    for plane in fleet.planes.values():
        fields = {"fields": {"plane": plane.name, "apps": len(plane.apps), "reason": plane.reason}}
        if plane.installed:
            log.info("plane loaded", extra=fields)
        else:
            log.warning("plane has no apps to serve", extra=fields)


async def serve(settings: Settings, planes: Planes, listener: socket.socket) -> bool:
    async with open_server(settings, planes, listener) as running:
        running.server.stop_on_signals()
        click.echo(f"GraphiQL: {running.url}/graphql")
        if pages.is_bundled():
            click.echo(f"Board: {running.url}/board/")
        else:
            log.warning(pages.NOT_BUNDLED)
        planes.tasks.start("reporting the loaded planes", _log_loaded_planes(planes.fleet))
        await running.run()
    return True
