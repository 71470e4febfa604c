"""Reads a chart and an app's Helm values as Argo CD and Helm do."""
