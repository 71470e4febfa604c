"""Server-side diff, apply, delete and wait for any Kubernetes object. docs/apply-api.md is the manual."""

from gateway.writes.apply.applier import Applier, jobs_with_ttl
from gateway.writes.apply.changes import Action, Cause, Change, ChangeSet
from gateway.writes.apply.entry_points import apply_manifests, delete_manifests, diff_manifests
from gateway.writes.apply.manifests import MAX_MANIFEST_CHARACTERS, MAX_OBJECTS, Manifests, normalise, read_manifests
from gateway.writes.apply.objects import ObjectRef
from gateway.writes.apply.options import (
    MAX_TIMEOUT_SECONDS,
    ApplyOptions,
    Cleanup,
    DeleteOptions,
    FieldManager,
    OwnedBy,
    Owner,
    Timing,
    WaitOptions,
    parse_stage_kinds,
)
from gateway.writes.apply.readiness_argocd_crossplane import argocd_readers
from gateway.writes.apply.status import Status, Verdict
from gateway.writes.apply.waiting import WaitFailed

__all__ = [
    "MAX_MANIFEST_CHARACTERS",
    "MAX_OBJECTS",
    "MAX_TIMEOUT_SECONDS",
    "Action",
    "Applier",
    "ApplyOptions",
    "Cause",
    "Change",
    "ChangeSet",
    "Cleanup",
    "DeleteOptions",
    "FieldManager",
    "Manifests",
    "ObjectRef",
    "OwnedBy",
    "Owner",
    "Status",
    "Timing",
    "Verdict",
    "WaitFailed",
    "WaitOptions",
    "apply_manifests",
    "argocd_readers",
    "delete_manifests",
    "diff_manifests",
    "jobs_with_ttl",
    "normalise",
    "parse_stage_kinds",
    "read_manifests",
]
