"""A bundled fleet with its own git history, written afresh at each start so that its times are recent."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from gateway.demo import (
    packaged,
    palette,
    platform,
    promotion,
    proposal,
    rendered,
    rollout,
    services,
    settings,
    timeline,
)
from gateway.demo.history import REMOTE, write_repository
from gateway.ledger.observations import Observation
from gateway.model.palette import PaletteApp


class Demo(NamedTuple):
    manifests: list[Path]
    mirrors: dict[str, Path]  # the local repository for each remote
    past: Callable[[str], list[Observation]]  # takes the plane's name, and is called when the ledger is first asked
    palette_past: Callable[[str], list[tuple[int, PaletteApp]]]


def write_demo(folder: Path) -> Demo:
    repository, manifests = folder / "deploy.git", folder / "fleet.json"
    commits = [*platform.commits(), *rendered.commits(), *rollout.commits(), *services.commits(), *promotion.commits()]
    past = write_repository(repository, [*commits, *proposal.commits()], now=int(time.time()))
    items = [*services.manifests(past), *platform.manifests(past), *palette.manifests(past), *promotion.manifests(past)]
    items += [*packaged.manifests(past), *rendered.manifests(past), *rollout.manifests(past), *settings.manifests(past)]
    packaged.write_repository(folder / "charts")
    present = list(map(timeline.as_argo_cd_keeps, items))
    manifests.write_bytes(msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": present}))
    happenings = services.happenings() | rollout.happenings()
    return Demo(
        [manifests],
        {REMOTE: repository, packaged.REPOSITORY: folder / "charts"},
        partial(timeline.observations, past, [*items, *services.deleted_apps(past)], happenings),
        partial(palette.earlier_states, past),
    )
