"""Schemaless definitions of Argo CD's and Palette's kinds, which is all that real Argo CD needs."""

from pathlib import Path

import yaml


def crd(group, kind, *, namespaced=True, status=False, version="v1alpha1"):
    plural = f"{kind.lower()}s"
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {"status": {}} if status else {},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced" if namespaced else "Cluster",
            "versions": [served],
        },
    }


def argocd(group="argoproj.io", version="v1alpha1"):
    kinds = ("Application", "ApplicationSet", "AppProject")
    return [crd(group, kind, status=kind == "ApplicationSet", version=version) for kind in kinds]


def palette():
    kinds = {"spectrocloud": "Application", "application": "Profile", "cluster": "Group", "virtual": "Cluster"}
    return [
        crd(f"{prefix}.palette{infix}.crossplane.io", kind, namespaced=bool(infix))
        for prefix, kind in kinds.items()
        for infix in (".m", "")
    ]


def provider_palette():
    """provider-palette's own definitions of the namespaced kinds, where they are at hand, or else `palette()`."""
    folder = Path(__file__).parents[3] / "shared/upstream/crds"
    return [yaml.safe_load(path.read_text()) for path in sorted(folder.glob("*.palette.m.*.yaml"))] or palette()
