"""Reads an app's values file, and its Helm values as Argo CD and Helm merge them."""

from gateway.values.helm.reader import ValuesReader
from gateway.values.helm.results import Declaration, HelmValues, value_changes
from gateway.values.request import ValuesRequest, request_for

__all__ = ["Declaration", "HelmValues", "ValuesReader", "ValuesRequest", "request_for", "value_changes"]
