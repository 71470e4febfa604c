"""A bundled fleet with its own git history, written afresh at each start so that its times are recent."""

import time
from pathlib import Path

import msgspec

from gateway.demo import packaged, palette, platform, promotion, rendered, rollout, services, settings
from gateway.demo.history import REMOTE, write_repository


def write_demo(folder: Path) -> tuple[list[Path], dict[str, Path]]:
    """Write the demo into `folder`. Returns the manifests to read, and the local repository for each remote."""
    repository, manifests = folder / "deploy.git", folder / "fleet.json"
    commits = [*platform.commits(), *rendered.commits(), *rollout.commits(), *services.commits(), *promotion.commits()]
    past = write_repository(repository, commits, now=int(time.time()))
    items = [*services.manifests(past), *platform.manifests(past), *palette.manifests(past), *promotion.manifests(past)]
    items += [*packaged.manifests(past), *rendered.manifests(past), *rollout.manifests(past), *settings.manifests(past)]
    packaged.write_repository(folder / "charts")
    manifests.write_bytes(msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": items}))
    return [manifests], {REMOTE: repository, packaged.REPOSITORY: folder / "charts"}
