"""Counts outbound work, for /metrics."""

from typing import Literal

from prometheus_client import Counter

_CALLS = Counter(
    "gateway_upstream_calls", "Requests to outside systems, and git processes started", ("system", "outcome")
)


def count_call(
    system: Literal[
        "kubernetes", "argocd", "git", "charts", "helm", "jsonnet", "kustomize", "github", "palette", "oidc"
    ],
    *,
    ok: bool,
) -> None:
    _CALLS.labels(system, "ok" if ok else "failed").inc()
