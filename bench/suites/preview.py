"""A pull request's preview, beside asking Argo CD for every app's manifests at its commit.

Argo CD is asked only at the proposed commit, as if the base's manifests were already known. So the target for every app
is for a gateway that has rendered the base too, and the log gives the time for one that has not. The gateway's time is
that of the `preview` command's own requests, from the fetch and the merge to every object's diff.
"""

import asyncio
import json
import time
from contextlib import ExitStack
from itertools import count

import aiohttp

from bench.lab import PEER, Lab, say
from bench.report import at_most, duration, faster
from bench.suites.rendering import ask_argocd, helm_application, starter_chart
from bench.traffic import Timings
from gateway.cli.terminal.client import Client
from gateway.cli.terminal.preview_pages import ask_preview
from gateway.cli.terminal.proposals import Proposal
from gateway.cli.terminal.remote import RemoteGateway
from tests.lab import tools
from tests.lab.argocd import ArgoCd
from tests.lab.git import GitDaemon, Repository
from tests.lab.kubernetes import Kubernetes
from tests.lab.processes import LOOPBACK
from tests.preview.previewing import PULL, compared, propose
from tests.running import serving_command

ROUNDS = 9  # of a one-app preview, each for another app
WARM_UP_APPS = 8
_NUMBERS = count(2)


def _names(amount: int) -> list[str]:
    return [f"app-{number:05}" for number in range(amount)]


def _values(names: list[str]) -> dict[str, str]:
    number = next(_NUMBERS)
    return {f"values/{name}.yaml": f"nameOverride: {name}\nreplicaCount: {number}\n" for name in names}


def _fill(repository: Repository, chart: dict[str, bytes], names: list[str]) -> list[dict]:
    """Commit the apps' files, and return their Applications as Argo CD leaves them once it has compared them."""
    base = repository.commit("Begin", chart | _values(names))
    return [compared(helm_application(name, repository), base) for name in names]


def _preview(url: str, repository: Repository, names: list[str]) -> tuple[float, str]:
    """Propose new values for these apps. Return the seconds that the preview takes, and the commit."""
    commit = propose(repository, _values(names))
    with Client(RemoteGateway(url)) as client:
        started = time.perf_counter()
        joined = ask_preview(client, Proposal(repository.url, PULL, None, PULL))
        seconds = time.perf_counter() - started
    nodes = joined.preview["apps"]["nodes"]
    changed = [node["name"] for node in nodes if node["changes"]["complete"] and len(node["changes"]["objects"]) == 1]
    if not joined.preview["complete"] or len(nodes) != len(names) or changed != names:
        raise RuntimeError(f"the preview of {len(names)} apps is wrong: {json.dumps(joined.preview)[:2000]}")
    return seconds, commit


def _one_app_previews(url: str, repository: Repository, names: list[str]) -> Timings:
    _preview(url, repository, names[-1:])  # to warm up: it reads every app's inputs
    return Timings([_preview(url, repository, [name])[0] for name in names[:ROUNDS]])


async def rows(lab: Lab):
    folder = lab.folder / "preview"
    folder.mkdir()
    chart = {f"chart/{path}": content for path, content in starter_chart(lab).items()}
    few, many = _names(lab.apps // 10), _names(lab.apps)
    with ExitStack() as stack:
        git = stack.enter_context(GitDaemon(folder / "git")).boot()

        def gateway(source: str):
            flags = (source, f"--git-allow={GitDaemon.ALLOW}", "--max-operation-seconds=120")
            return serving_command(*flags, log=folder / "gateway.log", env=tools.environment())

        # Both sizes are read from files, since filling an API server takes minutes, and a preview never asks it.
        by_size = []
        for names in (few, many):
            say(f"Previewing one of {len(names):,} apps")
            repository, dump = git.repository(f"files-{len(names)}"), folder / "apps.json"
            dump.write_text(json.dumps(_fill(repository, chart, names)))
            with gateway(f"--files={dump}") as served:
                by_size.append(_one_app_previews(served.url, repository, names))
        yield at_most(f"Preview of one app in {len(many):,}", by_size[1], by_size[0], f"in {len(few):,}", 2)

        say(f"Previewing {len(few):,} apps beside Argo CD")
        kubernetes = stack.enter_context(Kubernetes(folder / "kubernetes")).boot()
        argocd = stack.enter_context(ArgoCd(folder / "argocd", kubernetes)).boot()
        repository = git.repository("cluster")
        kubernetes.create_many(_fill(repository, chart, few))
        served = stack.enter_context(gateway(f"--kubeconfig={kubernetes.kubeconfig}"))
        one = await asyncio.to_thread(_one_app_previews, served.url, repository, few)
        first, _ = await asyncio.to_thread(_preview, served.url, repository, few)
        every, commit = await asyncio.to_thread(_preview, served.url, repository, few)
        async with aiohttp.ClientSession(f"http://{LOOPBACK}:{argocd.port}", raise_for_status=True) as peer:
            await ask_argocd(peer, repository.git("rev-parse", "main"), few[:WARM_UP_APPS])
            # It renders every app anew at each commit, so one round stands for both kinds of change.
            theirs = Timings([(await ask_argocd(peer, commit, few))[0]])
        yield faster(f"Preview of {len(few):,} Helm apps: one app changes", one, theirs, PEER, 100)
        yield faster(f"Preview of {len(few):,} Helm apps: every app changes", Timings([every]), theirs, PEER, 1.5)
        say(f"When the base must be rendered too, that takes {duration(first)}")
