"""Turns the API server's error replies into messages that are safe to show."""

import re
from dataclasses import dataclass

from gateway.sources.kubernetes.connection import Reply
from gateway.writes.apply.changes import Cause
from gateway.writes.apply.objects import SECRET, ObjectRef, dig, maps_in

_MAX_DETAIL = 600
_IMMUTABLE = re.compile(r"is\simmutable|immutable\sfield")
# The server answers 500 to a manifest that does not fit its schema.
_SCHEMA_MISMATCH = re.compile(r"failed to create typed patch object|strict decoding error|error decoding YAML")
_UNDECLARED = re.compile(r"(\.[\w.-]{1,200}): field not declared in schema")
_FIELD_PATH = re.compile(r"[\w.\[\]/-]{1,300}")
_REASON = re.compile(r"[A-Za-z]{1,40}")


@dataclass(eq=False)
class Failure(Exception):
    message: str
    cause: Cause
    status: int | None = None
    may_be_immutable: bool = False
    undeclared_field: bool = False

    def __str__(self) -> str:
        return self.message


def malformed(ref: ObjectRef, problem: str) -> Failure:
    return Failure(f"{ref.subject} {problem}", Cause.MALFORMED)


def missing_namespace(ref: ObjectRef) -> Failure:
    return Failure(f"{ref.subject}: namespace {ref.namespace} not found", Cause.MALFORMED, 404)


def failure_from_reply(ref: ObjectRef, step: str, reply: Reply) -> Failure:
    status = reply.failure
    text, reason = str(status.get("message") or ""), str(status.get("reason"))
    if reply.status == 404 and ref.namespace and dig(status, "details", "kind") == "namespaces":
        return missing_namespace(ref)
    # The server, and any webhook, may quote a Secret. Only field paths are passed on.
    detail = _field_paths(reply, text) if ref.group_kind == SECRET else _shortened(text)
    label = reason if status.get("reason") and _REASON.fullmatch(reason) else f"HTTP {reply.status}"
    if reply.status == 404 and not status:
        detail = f"{ref.api_version} {ref.kind} is not served"
    return Failure(
        f"{ref.subject} {step} failed ({label})" + (f": {detail}" if detail else ""),
        _cause(reply.status, text),
        reply.status,
        may_be_immutable=reply.status == 422 or bool(_IMMUTABLE.search(text)),
        undeclared_field="field not declared in schema" in text,
    )


def _cause(status: int, text: str) -> Cause:
    if status in (400, 500) and _SCHEMA_MISMATCH.search(text):
        return Cause.MALFORMED
    if status in (401, 403):
        return Cause.UNAUTHENTICATED if status == 401 else Cause.FORBIDDEN
    is_transient = status == 429 or (status >= 500 and "field not declared in schema" not in text)
    return Cause.UNAVAILABLE if is_transient else Cause.REJECTED


def _field_paths(reply: Reply, text: str) -> str:
    if _SCHEMA_MISMATCH.search(text):
        unknown = _UNDECLARED.findall(text)
        return f"{', '.join(unknown)}: field not declared in schema" if unknown else "a field has the wrong type"
    fields = (str(cause.get("field") or "") for cause in maps_in(reply.failure, "details", "causes"))
    paths = ", ".join(filter(_FIELD_PATH.fullmatch, fields))
    return ": ".join(filter(None, (paths, "field is immutable" if _IMMUTABLE.search(text) else "")))


def _shortened(text: str) -> str:
    """Cut out the middle of a long message. The field comes first and the cause last, with the value between them."""
    half = _MAX_DETAIL // 2
    return text if len(text) <= _MAX_DETAIL else f"{text[:half]} ... {text[-half:]}"
