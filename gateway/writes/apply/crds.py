"""Reads the CustomResourceDefinitions in a request, to check their instances before the server knows them."""

import base64
import copy
import ssl
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gateway.writes.apply.objects import CRD, Identity, Object, ObjectRef, dig, maps_in
from gateway.writes.apply.resources import ApiResource

_ENVELOPE = ("apiVersion", "kind", "metadata")


class Definition(NamedTuple):
    """One served version of a CRD."""

    crd: Identity
    served: ApiResource
    schema: Any

    def unknown_field(self, item: Object) -> str | None:
        body = {key: value for key, value in item.items() if key not in _ENVELOPE}
        return next(_unknown_fields(body, self.schema, ""), None)


def definitions_in(items: Iterable[Object]) -> dict[tuple[str, str], Definition]:
    """Index the CRDs among the items by the apiVersion and kind that they define."""
    found = {}
    for item in items:
        ref, spec = ObjectRef.of(item), item.get("spec")
        kind, plural = dig(spec, "names", "kind"), dig(spec, "names", "plural")
        if ref.group_kind != CRD or not isinstance(plural, str) or not plural.replace("-", "").isalnum():
            continue
        served = ApiResource(plural, dig(spec, "scope") == "Namespaced")
        for version in maps_in(spec, "versions"):
            if version.get("served"):
                schema = dig(version, "schema", "openAPIV3Schema")
                key = f"{dig(spec, 'group')}/{version.get('name')}", str(kind)
                found[key] = Definition(ref._replace(namespace="").identity, served, schema)
    return found


def _unknown_fields(value: Any, schema: Any, path: str) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    if isinstance(value, list):
        for index, element in enumerate(value):
            yield from _unknown_fields(element, schema.get("items"), f"{path}[{index}]")
    elif isinstance(value, dict):
        is_open = schema.get("x-kubernetes-preserve-unknown-fields")
        for key, child in value.items():
            if rule := dig(schema, "properties", key) or schema.get("additionalProperties"):
                yield from _unknown_fields(child, rule, f"{path}.{key}")
            elif not is_open and not (schema.get("x-kubernetes-embedded-resource") and key in _ENVELOPE):
                yield f"{path}.{key}"


def without_placeholder_bundle(crd: Object) -> Object:
    """Drop a conversion webhook's caBundle if it is not a certificate.

    Charts ship a dummy one for an injector to replace, and sending it would undo the injector's work.
    """
    path = ("spec", "conversion", "webhook", "clientConfig")
    bundle = dig(crd, *path, "caBundle")
    if not bundle:
        return crd
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=base64.b64decode(bundle).decode())
    except (ValueError, TypeError, ssl.SSLError):
        crd = copy.deepcopy(crd)
        del dig(crd, *path)["caBundle"]
    return crd
