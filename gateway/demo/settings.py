"""Argo CD's own set-up: its address, and a global project whose sync window is open whenever the demo starts."""

from collections.abc import Iterator
from datetime import datetime

import yaml

from gateway.demo import argocd
from gateway.demo.argocd import Manifest
from gateway.demo.history import Past

_FREEZE_BEGAN = 45


def manifests(past: Past) -> Iterator[Manifest]:
    start = datetime.fromisoformat(past.time(_FREEZE_BEGAN))
    window = {"kind": "deny", "schedule": f"{start.minute} {start.hour} * * *", "duration": "8h"}
    freeze = argocd.project("change-freeze")
    freeze["spec"] = {"syncWindows": [window | {"namespaces": ["payments"], "manualSync": True}]}
    yield freeze

    global_projects = [{"projectName": "change-freeze", "labelSelector": {"matchLabels": {}}}]
    yield {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "argocd-cm", "namespace": "argocd"},
        "data": {"url": "https://argocd.example.test", "globalProjects": yaml.safe_dump(global_projects)},
    }
