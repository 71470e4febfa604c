"""Resource trees, Kubernetes events, compared objects and manifests from Argo CD's REST API.

Calls for events and manifests together use at most half of `--argocd-concurrency`, so a cluster that hangs does not
delay `resources` and `drift`.

The gateway caches an answer for `--argocd-cache-seconds`, and an error for at most 3 seconds. It asks again sooner if
Argo CD reconciles the app, or the app's revision, sync status, health or operation phase changes. An answer that was
read with one token is never used for another.
"""

from gateway.sources.argocd_api.client import ArgoCdApi
from gateway.sources.argocd_api.options import ArgoCdOptions
from gateway.sources.argocd_api.records import DriftedObject, KubernetesEvent, LiveResource
from gateway.sources.argocd_api.requests import AppRequest, Rendering, ResourceRef

__all__ = [
    "AppRequest",
    "ArgoCdApi",
    "ArgoCdOptions",
    "DriftedObject",
    "KubernetesEvent",
    "LiveResource",
    "Rendering",
    "ResourceRef",
]
