"""Resource trees, Kubernetes events and compared objects from Argo CD's REST API."""

from gateway.sources.argocd_api.client import ArgoCdApi
from gateway.sources.argocd_api.options import ArgoCdOptions
from gateway.sources.argocd_api.records import DriftedObject, KubernetesEvent, LiveResource
from gateway.sources.argocd_api.requests import AppRequest, ResourceRef

__all__ = [
    "AppRequest",
    "ArgoCdApi",
    "ArgoCdOptions",
    "DriftedObject",
    "KubernetesEvent",
    "LiveResource",
    "ResourceRef",
]
