"""Renders a plain directory of manifests.

Files that end in `.yaml`, `.yml`, `.json` or `.jsonnet` are read in Argo CD's order, and a `List` is replaced by its
items. As in Argo CD, a file is skipped if it has `+argocd:skip-file-rendering`, or if it is YAML that does not look
like a manifest.
"""
