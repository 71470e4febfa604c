"""Reads an app's values file, and its Helm values as Argo CD and Helm merge them."""

from gateway.render.helm.reader import ValuesReader
from gateway.render.helm.results import Declaration, HelmValues, value_changes
from gateway.render.request import ValuesRequest, request_for

__all__ = ["Declaration", "HelmValues", "ValuesReader", "ValuesRequest", "request_for", "value_changes"]
