"""Parses YAML or JSON text into checked, normalised objects. No message here quotes a value."""

import base64
import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from gateway.errors import BadUserInput, InvalidSourceData, LimitExceeded
from gateway.formats.yaml import read_documents
from gateway.writes.apply.objects import SECRET, SERVICE, Object, ObjectRef, dig, maps_in, without_server_fields

MAX_OBJECTS = 500
MAX_MANIFEST_CHARACTERS = 4_000_000

_API_VERSION = re.compile(r"(?:[a-z0-9][a-z0-9.-]{0,252}/)?[a-z0-9][a-z0-9-]{0,62}")
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]{0,62}")
_PATH_SEGMENT = re.compile(r"(?!\.\.?\Z)[^/%\x00-\x1f\x7f]{1,253}")
_SECRET_KEY = re.compile(r"[-._a-zA-Z0-9]{1,253}")
_POD_SPECS = {
    ("", "Pod"): ("spec",),
    ("batch", "Job"): ("spec", "template", "spec"),
    ("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template", "spec"),
} | {("apps", kind): ("spec", "template", "spec") for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")}


class Dropped(NamedTuple):
    place: str
    reason: str


@dataclass(frozen=True)
class Manifests:
    objects: list[Object] = field(repr=False)  # they may hold Secrets
    places: list[str]  # where each object was, such as "document 2 (line 14)"
    dropped: list[Dropped]


def read_manifests(text: str | bytes) -> Manifests:
    """Parse and normalise the objects of a stream, in input order. Raises BadUserInput or LimitExceeded."""
    if len(text) > MAX_MANIFEST_CHARACTERS:
        raise LimitExceeded(f"the manifests are longer than the limit of {MAX_MANIFEST_CHARACTERS:,} characters")
    found = list(_candidates(text))
    check_count(len(found))
    manifests = Manifests([], [], [])
    for place, item in found:
        if not isinstance(item, dict):
            raise BadUserInput(f"{place} is not a Kubernetes object: it is not a map")
        if not item.get("kind"):
            raise BadUserInput(f"{place} has no kind")
        if reason := _reason_to_drop(item):
            manifests.dropped.append(Dropped(place, reason))
        else:
            check_object(item, place)
            manifests.objects.append(normalise(item))
            manifests.places.append(place)
    return manifests


def check_count(count: int) -> None:
    if count > MAX_OBJECTS:
        raise LimitExceeded(f"{count:,} objects are more than the limit of {MAX_OBJECTS} for one request")


def _candidates(text: str | bytes) -> Iterator[tuple[str, Any]]:
    try:
        documents = read_documents(text, "manifests", split_appended=True)
    except InvalidSourceData as error:
        raise BadUserInput(str(error)) from None
    for number, (line, value) in enumerate(documents, 1):
        place, items = f"document {number} (line {line})", dig(value, "items")
        # A custom resource may have `items` of its own, but it also has a name.
        if isinstance(items, list) and (value.get("kind") == "List" or not dig(value, "metadata", "name")):
            yield from ((f"item {index} of {place}", item) for index, item in enumerate(items, 1))
        else:
            yield place, value


def _reason_to_drop(item: Object) -> str | None:
    if not item.get("apiVersion"):
        return "has no apiVersion"
    if str(item["apiVersion"]).startswith("kustomize.config.k8s.io/"):
        return "is kustomize's configuration, not a Kubernetes object; send the output of `kustomize build`"
    return "has no metadata.name" if dig(item, "metadata", "name") in (None, "") else None


def check_object(item: Object, place: str) -> None:
    """Refuse what cannot be addressed or sent, and what the server would quote back from a Secret."""
    names = (
        ("apiVersion", dig(item, "apiVersion"), _API_VERSION),
        ("kind", dig(item, "kind"), _KIND),
        ("metadata.name", dig(item, "metadata", "name"), _PATH_SEGMENT),
    )
    namespace = dig(item, "metadata", "namespace")
    optional = () if namespace in (None, "") else (("metadata.namespace", namespace, _PATH_SEGMENT),)
    for path, value, form in (*names, *optional):
        if not isinstance(value, str):
            raise BadUserInput(f"{place}: {path} must be text")
        if not form.fullmatch(value):
            raise BadUserInput(f"{place}: {path} is too long, or has characters that Kubernetes does not allow there")
    try:
        msgspec.json.encode(item)
    except (UnicodeError, TypeError):
        raise BadUserInput(f"{place} holds a value that is not JSON, such as broken Unicode") from None
    ref = ObjectRef.of(item)
    if problem := next(_problems(item, ref), None):
        raise BadUserInput(f"{place}: {ref.subject}: {problem}")


def _problems(item: Object, ref: ObjectRef) -> Iterator[str]:
    secret_maps = ("data", "stringData") if ref.group_kind == SECRET else ()
    for path in ("metadata.labels", "metadata.annotations", *secret_maps):
        pairs = dig(item, *path.split("."))
        if not isinstance(pairs, dict):
            if pairs is not None:
                yield f"{path} must be a map"
            continue
        for key, value in pairs.items():
            if path in secret_maps and not _SECRET_KEY.fullmatch(key):
                # The key is not quoted: `{password:value}`, with no space, parses as a key that holds the secret.
                yield f"a key of {path} has characters other than letters, digits, '-', '_' and '.'"
            elif not isinstance(value, str):
                yield f"the value of {key!r} in {path} must be text; put it in quotes"
            elif path == "data" and not _is_base64(value):
                yield f"the value of {key!r} in data is not base64; plain text goes in stringData"


def _is_base64(text: str) -> bool:
    try:
        base64.b64decode(re.sub("[\r\n]", "", text), validate=True)
    except ValueError:
        return False
    return True


def normalise(item: Object) -> Object:
    """Copy a checked object into a form that applies cleanly, even if it was pasted from `kubectl get`."""
    item = copy.deepcopy(without_server_fields(item))
    kind = ObjectRef.of(item).group_kind
    if kind == SECRET and (plain := item.pop("stringData", None)):
        # The server tracks ownership of stringData, not of the data it becomes, so a dropped key would stay.
        encoded = {key: base64.b64encode(value.encode()).decode() for key, value in plain.items()}
        item["data"] = (item.get("data") or {}) | encoded
    if kind == ("storage.k8s.io", "StorageClass") and item.get("parameters") == {}:
        del item["parameters"]  # stored as absent, so sending it again would count as changing an immutable field
    holders = [item.get("spec")] if kind == SERVICE else []
    if kind in _POD_SPECS:
        holders += maps_in(item, *_POD_SPECS[kind], "containers")
    for holder in holders:
        for port in maps_in(holder, "ports"):
            port.setdefault("protocol", "TCP")  # it is part of a port's merge key
    return item
