"""A GraphQL request's parameters, and automatic persisted queries."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec
from cachetools import LRUCache

from gateway.errors import BadUserInput, GatewayError
from gateway.graph.execution.replies import RequestError

_PERSISTED_CHARACTERS = 4_000_000


class _Persisted(msgspec.Struct, rename="camel"):
    version: int
    sha256_hash: str


class _Extensions(msgspec.Struct, rename="camel"):
    persisted_query: _Persisted | None = None


class Parameters(msgspec.Struct, rename="camel"):
    query: str | None = None
    operation_name: str | None = None
    variables: dict[str, Any] | None = None
    extensions: _Extensions | None = None


class PersistedQueryNotFound(GatewayError):
    code = "PERSISTED_QUERY_NOT_FOUND"


def decode(data: bytes | bytearray | str | msgspec.Raw, shape: Any, what: str) -> Any:
    try:
        return msgspec.json.decode(data, type=shape)
    except ValueError as error:
        raise BadUserInput(f"{what}: {error}") from None
    except RecursionError:
        raise BadUserInput(f"{what}: nested too deeply") from None


def from_url(query: Mapping[str, str]) -> Parameters:
    return Parameters(
        query.get("query"),
        query.get("operationName"),
        decode(query.get("variables") or "null", dict[str, Any] | None, "variables"),
        decode(query.get("extensions") or "null", _Extensions | None, "extensions"),
    )


class PersistedQueries:
    def __init__(self) -> None:
        self._texts: LRUCache[str, str] = LRUCache(_PERSISTED_CHARACTERS, lambda text: len(text) + 200)

    def text(self, parameters: Parameters) -> str:
        persisted = parameters.extensions.persisted_query if parameters.extensions else None
        if persisted and persisted.version != 1:
            raise BadUserInput("extensions.persistedQuery.version: only version 1 is supported")
        if parameters.query is not None:
            if persisted and hashlib.sha256(parameters.query.encode()).hexdigest() != persisted.sha256_hash.lower():
                raise BadUserInput("extensions.persistedQuery.sha256Hash: it is not the hash of the query")
            return parameters.query
        if persisted is None:
            raise BadUserInput("query: the request has none")
        if text := self._texts.get(persisted.sha256_hash.lower()):
            return text
        raise RequestError(PersistedQueryNotFound("PersistedQueryNotFound"))  # clients match on this very text

    def remember(self, parameters: Parameters) -> None:
        """Store a persisted query. Call this only once the query is validated and its sender authenticated."""
        persisted = parameters.extensions.persisted_query if parameters.extensions else None
        if persisted and parameters.query and len(parameters.query) < _PERSISTED_CHARACTERS // 2:
            self._texts[persisted.sha256_hash.lower()] = parameters.query
