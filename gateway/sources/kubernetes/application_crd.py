"""Tells Argo CD's release from the Application CRD's schema, which any account may read through OpenAPI."""

import msgspec

from gateway.model.metadata import WireStruct
from gateway.model.releases import BEFORE_3_5, SINCE_3_5
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.discovery import get_document

_INDEX = "/openapi/v3"
_GROUP_VERSION = "apis/argoproj.io/v1alpha1"


class _Link(WireStruct):
    url: str = msgspec.field(name="serverRelativeURL")  # with a hash of the document


class _Index(WireStruct):
    paths: dict[str, _Link]


class _Schema(WireStruct):
    properties: "dict[str, _Schema]" = msgspec.field(default_factory=dict)


class _Schemas(WireStruct):
    application: _Schema | None = msgspec.field(default=None, name="io.argoproj.v1alpha1.Application")


class _Components(WireStruct):
    schemas: _Schemas


class _Document(WireStruct):
    components: _Components


def _version_of(application: _Schema | None) -> str | None:
    spec = application.properties.get("spec") if application else None
    source = spec.properties.get("source") if spec else None
    if source is None or "repoURL" not in source.properties:
        return None  # A CRD without a schema lacks the new field in any release.
    return SINCE_3_5 if "tagPrefix" in source.properties else BEFORE_3_5


class ApplicationCrd:
    """The group's OpenAPI document has megabytes, so it is read again only when the index gives it a new hash."""

    def __init__(self, client: Client, timeout: float) -> None:
        self._client, self._timeout = client, timeout
        self._link: _Link | None = None
        self._version: str | None = None

    async def argocd_version(self) -> str | None:
        """Return BEFORE_3_5 or SINCE_3_5, or None if the CRD is missing or has no schema."""
        index = await get_document(self._client, _INDEX, _Index, self._timeout)
        link = index.paths.get(_GROUP_VERSION)
        if link is None:
            return None
        if link != self._link:
            document = await get_document(self._client, f"{_INDEX}/{_GROUP_VERSION}", _Document, self._timeout)
            self._link, self._version = link, _version_of(document.components.schemas.application)
        return self._version
