"""Reads tags, manifests and layers from an OCI registry."""

import hashlib
import re
from collections.abc import AsyncIterator, MutableMapping
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import NamedTuple, TypeVar

import aiohttp
import msgspec
from yarl import URL

from gateway.errors import InvalidSourceData
from gateway.model.metadata import WireStruct
from gateway.sources.charts.archives import MAX_ARCHIVE_BYTES
from gateway.sources.charts.index import MAX_VERSIONS
from gateway.sources.charts.repositories import ChartRepository
from gateway.sources.charts.transport import Transport

T = TypeVar("T")

DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_CHALLENGE_PARAMETER = re.compile(r'(\w+)=(?:"([^"]*)"|([^\s,]*))')
_TOKEN = re.compile(r"[!-~]{1,16384}")
_MAX_JSON_BYTES = 4 << 20
_MAX_TAG_PAGES = 500
_MANIFEST_TYPES = "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"
_HELM_CONFIG = "application/vnd.cncf.helm.config.v1+json"
_HELM_LAYERS = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")
_ARCHIVE_SUFFIXES = ("tar+gzip", "tar.gzip", "tar")


class _Descriptor(WireStruct):
    media_type: str = ""
    digest: str = ""


class _Manifest(WireStruct):
    config: _Descriptor | None = None
    layers: list[_Descriptor] | None = None


class _Tags(WireStruct):
    tags: list[str] | None = None


class _Token(msgspec.Struct):
    token: str | None = None
    access_token: str | None = None


class Artifact(NamedTuple):
    """What a manifest says."""

    digest: str  # of the manifest
    layer: str  # the digest of its content
    is_chart: bool


class Registry:
    """One repository of a registry. `authorizations` keeps the last accepted header of each, across requests."""

    def __init__(self, transport: Transport, authorizations: MutableMapping[ChartRepository, str]) -> None:
        self._transport, self._authorizations = transport, authorizations
        self._repository = transport.repository
        self._name = transport.base.path.strip("/")
        self._api = transport.base.origin() / "v2" / self._name

    async def tags(self) -> tuple[str, ...]:
        what, first_page = f"the tags of {self._name}", self._api / "tags/list"
        url = first_page
        tags: list[str] = []
        for _ in range(_MAX_TAG_PAGES):
            async with self._get(url) as response:
                page = self._decode(await self._transport.body(response, what, _MAX_JSON_BYTES), _Tags, what)
                following = self._next_page_query(response)
            tags += filter(TAG.fullmatch, page.tags or ())
            if len(tags) > MAX_VERSIONS:
                break
            if following is None:
                return tuple(tags)
            url = first_page.with_query(following)
        raise InvalidSourceData(f"{self._repository.url} has over {MAX_VERSIONS:,} tags, or {_MAX_TAG_PAGES} pages")

    async def artifact(self, reference: str) -> Artifact | None:
        """Read the manifest that a tag or digest names. Return None if there is none."""
        what = f"the manifest of {self._name} {reference}"
        async with self._get(self._api / "manifests" / reference, {"Accept": _MANIFEST_TYPES}) as response:
            if response.status == HTTPStatus.NOT_FOUND:
                return None
            data = await self._transport.body(response, what, _MAX_JSON_BYTES)
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        if DIGEST.fullmatch(reference) and digest != reference:
            raise InvalidSourceData(f"{what} at {self._api.origin()} does not match its digest")
        manifest = self._decode(data, _Manifest, what)
        is_chart = manifest.config is not None and manifest.config.media_type == _HELM_CONFIG
        content_types = _HELM_LAYERS if is_chart else _ARCHIVE_SUFFIXES
        layers = [layer.digest for layer in manifest.layers or () if layer.media_type.endswith(content_types)]
        if len(layers) != 1 or not DIGEST.fullmatch(layers[0]):
            raise InvalidSourceData(f"{what} at {self._api.origin()} does not name exactly one archive")
        return Artifact(digest, layers[0], is_chart)

    async def layer(self, digest: str, what: str) -> bytes:
        async with self._get(self._api / "blobs" / digest, {"Accept-Encoding": "identity"}) as response:
            return await self._transport.body(response, what, MAX_ARCHIVE_BYTES)

    @asynccontextmanager
    async def _get(self, url: URL, headers: dict[str, str] | None = None) -> AsyncIterator[aiohttp.ClientResponse]:
        """Make a request, and repeat it once if the registry itself asks for a password or a token."""
        async with self._transport.get(url, self._authorizations.get(self._repository), headers) as response:
            if response.status != HTTPStatus.UNAUTHORIZED or response.url.origin() != url.origin():
                yield response
                return
            challenge = response.headers.get("WWW-Authenticate", "")
        if challenge.lower().startswith("bearer"):
            authorization: str | None = await self._token(challenge)
        else:
            authorization = self._transport.password_for(url)
        async with self._transport.get(url, authorization, headers) as response:
            if authorization and response.ok:
                self._authorizations[self._repository] = authorization
            yield response

    async def _token(self, challenge: str) -> str:
        """Ask the challenge's realm for a token that can pull this repository and nothing else."""
        parameters = {key.lower(): quoted or bare for key, quoted, bare in _CHALLENGE_PARAMETER.findall(challenge)}
        realm = self._transport.admit_token_service(parameters.get("realm", ""))
        service = {"service": parameters["service"]} if "service" in parameters else {}
        url = realm.update_query(service | {"scope": f"repository:{self._name}:pull"})
        what = f"a token for {self._name}"
        async with self._transport.get(url, self._transport.password_for(url)) as response:
            reply = self._decode(await self._transport.body(response, what, _MAX_JSON_BYTES), _Token, what)
        token = reply.token or reply.access_token or ""
        if not _TOKEN.fullmatch(token):
            raise InvalidSourceData(f"{realm.origin()} did not give {what}")
        return f"Bearer {token}"

    def _next_page_query(self, response: aiohttp.ClientResponse) -> dict[str, str] | None:
        """Take only the query of a `Link` header, so that it cannot lead anywhere else."""
        try:
            link = response.links.get("next")
        except ValueError:
            raise InvalidSourceData(f"{self._repository.url} links its pages of tags with an invalid URL") from None
        return dict(URL(link["url"]).query) if link else None

    def _decode(self, data: bytes, shape: type[T], what: str) -> T:
        try:
            return msgspec.json.decode(data, type=shape)
        except (msgspec.DecodeError, ValueError, RecursionError):
            raise InvalidSourceData(f"{self._api.origin()} did not give {what} as the expected JSON") from None
