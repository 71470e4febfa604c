"""Resource trees, Kubernetes events, compared objects and manifests from Argo CD's REST API."""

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
