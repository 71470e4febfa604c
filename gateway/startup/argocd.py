"""Opens a client of Argo CD's API for each plane that the settings give a URL."""

import re
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from gateway.errors import SourceUnavailable, StartupError
from gateway.fleet.plane import Plane
from gateway.settings import Settings, flag
from gateway.sources.argocd_api import ArgoCdApi, ArgoCdOptions
from gateway.values.masking import Masker

_WITH_PLANE = re.compile(r"([^=/]+)=(.*)")  # A plane's name has no slash, so an `=` within a URL or path is no prefix.


def _by_plane(settings: Settings, name: str, planes: Collection[str], which: str) -> dict[str, str]:
    """Read a setting's `[PLANE=]VALUE` entries. With several planes each must be named, or a token could go astray."""
    values: dict[str, str] = {}
    for entry in getattr(settings, name):
        if match := _WITH_PLANE.fullmatch(entry):
            plane, value = match.groups()
        elif len(planes) == 1:
            plane, value = next(iter(planes)), entry
        else:
            raise StartupError(f"{flag(name)}: begin each value with PLANE=, since the {which} are {', '.join(planes)}")
        if plane not in planes:
            raise StartupError(f"{flag(name)}: {plane} is not among the {which}: {', '.join(planes)}")
        if plane in values or not value:
            raise StartupError(f"{flag(name)}: give plane {plane} exactly one value")
        values[plane] = value
    return values


def _files(settings: Settings, name: str, planes: Collection[str]) -> dict[str, Path]:
    if getattr(settings, name) and not planes:
        raise StartupError(f"{flag(name)} needs --argocd-url")
    paths = _by_plane(settings, name, planes, "planes with an --argocd-url")
    return {plane: Path(path).expanduser() for plane, path in paths.items()}


def argocd_options(settings: Settings, planes: Collection[str]) -> list[ArgoCdOptions]:
    urls = _by_plane(settings, "argocd_url", planes, "planes")
    token_files = _files(settings, "argocd_token_file", urls)
    ca_files = _files(settings, "argocd_ca_file", urls)
    return [
        ArgoCdOptions(
            plane,
            url,
            token_files.get(plane),
            ca_files.get(plane),
            cache_seconds=settings.argocd_cache_seconds,
            # A query reads the trees and then the events, and must have time left for its other fields.
            timeout_seconds=min(settings.argocd_timeout_seconds, settings.max_operation_seconds / 3),
            concurrency=settings.argocd_concurrency,
            max_reply_bytes=settings.max_live_reply_bytes,
        )
        for plane, url in urls.items()
    ]


async def open_argocd_apis(
    stack: AsyncExitStack, settings: Settings, planes: Mapping[str, Plane], masker: Masker
) -> dict[str, ArgoCdApi]:
    """Return the clients by plane. No server is contacted, so one that is down does not stop the start."""
    if settings.demo and not settings.argocd_url:
        from gateway.demo.argocd_server import serve_argocd_api  # Only the demo needs aiohttp's server.

        (plane,) = planes.values()
        url = await stack.enter_async_context(serve_argocd_api(plane))
        settings = settings.model_copy(update={"argocd_url": (url,)})
    apis = {}
    for options in argocd_options(settings, planes):
        try:
            options.read_token()
        except SourceUnavailable as error:
            raise StartupError(f"{error} ({options.token_file})") from None
        apis[options.plane] = await stack.enter_async_context(ArgoCdApi(options, masker.mask))
    return apis
