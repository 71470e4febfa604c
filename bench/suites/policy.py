"""What an access policy adds to Board and Team."""

from functools import partial

from bench import fleets
from bench.lab import Lab, wait_until_recording
from bench.report import at_most
from bench.traffic import in_turn, link_to
from bench.workload import with_values
from tests.lab import fleet
from tests.lab.oidc import Issuer


async def rows(lab: Lab):
    cluster = lab.cluster
    rules = {"data": {"policy.csv": fleets.policy(cluster.work.teams)}}
    cluster.kubernetes.apply(fleet.resource("v1", "ConfigMap", "argocd-rbac-cm", "argocd") | rules)
    with (
        Issuer() as issuer,
        cluster.recording_gateway() as free,
        cluster.gateway(f"--oidc-issuer={issuer.url}", "--oidc-audience=gateway") as guarded,
    ):
        token = issuer.token("reader", groups=cluster.work.teams)
        wait_until_recording(guarded, token)
        await with_values(free.url)  # Otherwise the gateway that started later would still be loading them.
        await with_values(guarded.url, token)
        for name, request, rounds in (("Board", cluster.work.board, 40), ("Team", cluster.work.team, 300)):
            async with link_to(guarded.url) as limited, link_to(free.url) as unlimited:
                if await limited.json(request(0, token)) != await unlimited.json(request(0)):
                    raise RuntimeError("the policy hides apps, which would flatter it")
            ours, base = await in_turn(rounds, (guarded.url, partial(request, token=token)), (free.url, request))
            yield at_most(f"{name} under a 200-line policy", ours, base, "no policy", 1.5)
