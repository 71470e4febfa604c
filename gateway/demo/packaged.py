"""The demo's Helm repository, which a folder mirrors, and an app with a chart bump in its history."""

import hashlib
import io
import tarfile
from collections.abc import Iterator
from pathlib import Path

import yaml

from gateway.demo import argocd
from gateway.demo.argocd import AUTOMATED, Manifest, State, Sync
from gateway.demo.charts import chart_files
from gateway.demo.history import DAY, Past, file_text

REPOSITORY = "https://packages.example.test/charts"
_NAME = "message-queue"
_IMAGES = "registry.example.test/platform"
_IMAGE = f"{_IMAGES}/{_NAME}"
_OLD, _NEW = "3.4.0", "3.5.1"
_DEFAULTS: dict[str, Manifest] = {
    _OLD: {"image": {"repository": _IMAGE, "tag": "4.0.2"}, "replicas": 1, "maxMessageBytes": 16_777_216},
    _NEW: {"image": {"repository": _IMAGE, "tag": "4.1.0"}, "replicas": 1, "maxMessageBytes": 4_194_304},
}
_CHARTS: dict[str, dict[str, Manifest]] = {  # the default values, by chart and version
    _NAME: _DEFAULTS,
    "certificates": {"1.16.2": {"image": {"repository": f"{_IMAGES}/certificates", "tag": "1.16.2"}, "issuer": ""}},
    "dashboards": {"8.5.1": {"image": {"repository": f"{_IMAGES}/dashboards", "tag": "11.2.0"}, "retentionDays": 7}},
}
_INSTALLED, _BUMPED = 29 * DAY, 6 * DAY


def _archive(name: str, version: str) -> bytes:
    files = chart_files(name, version) | {"values.yaml": _CHARTS[name][version]}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, content in files.items():
            data = file_text(content).encode()
            member = tarfile.TarInfo(f"{name}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def write_repository(folder: Path) -> None:
    """Write the archives and their index, as `helm package` and `helm repo index` would."""
    folder.mkdir()
    entries: dict[str, list[Manifest]] = {name: [] for name in _CHARTS}
    for name, versions in _CHARTS.items():
        for version in versions:
            file, archive = f"{name}-{version}.tgz", _archive(name, version)
            (folder / file).write_bytes(archive)
            digest = hashlib.sha256(archive).hexdigest()
            entries[name].append({"name": name, "version": version, "urls": [file], "digest": digest})
    (folder / "index.yaml").write_text(yaml.safe_dump({"apiVersion": "v1", "entries": entries}))


def _source(version: str) -> Manifest:
    return {"repoURL": REPOSITORY, "chart": _NAME, "targetRevision": version, "helm": {"valuesObject": {"replicas": 3}}}


def manifests(past: Past) -> Iterator[Manifest]:
    destination = {"name": "prod-eu", "namespace": "messaging"}
    spec = {"project": "platform", "source": _source(_NEW), "destination": destination, "syncPolicy": AUTOMATED}
    image = f"{_IMAGE}:{_DEFAULTS[_NEW]['image']['tag']}"
    syncs = [Sync(_INSTALLED, tag=_DEFAULTS[_OLD]["image"]["tag"]), Sync(_BUMPED)]
    app = argocd.reconciled(past, argocd.application(_NAME, "platform", spec), image, syncs, State())
    app["status"]["history"][0] |= {"source": _source(_OLD), "revision": _OLD}
    yield app
