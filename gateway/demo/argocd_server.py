"""Stands in for argocd-server on a loopback port, so that the demo answers `live` through the usual client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from gateway.demo import live_state
from gateway.fleet.plane import Plane


@asynccontextmanager
async def serve_argocd_api(plane: Plane) -> AsyncIterator[str]:
    """Serve the live state of the demo's apps, and give the URL."""

    async def version(_: web.Request) -> web.Response:
        return web.json_response({"Version": "the demo's stand-in"})

    async def application(request: web.Request) -> web.Response:
        app = plane.apps.get((request.query.get("appNamespace", ""), request.match_info["name"]))
        if app is None:
            raise web.HTTPNotFound
        match request.match_info["endpoint"]:
            case "resource-tree":
                return web.json_response(live_state.resource_tree(app))
            case "managed-resources":
                return web.json_response(live_state.managed_resources(app))
            case "events":
                return web.json_response(live_state.events(app, request.query.get("resourceUID", "")))
            case "manifests":
                raise web.HTTPNotImplemented  # A 404 would say that the app is not known.
        raise web.HTTPNotFound

    routes = web.Application()
    routes.router.add_get("/api/version", version)
    routes.router.add_get("/api/v1/applications/{name}/{endpoint}", application)
    runner = web.AppRunner(routes, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
