"""Random changes on a real API server, under faults. Afterwards nobody may be wrong."""

import random
from collections import Counter

import pytest

from gateway.model.kinds import FeedState, Kind
from tests.lab.kubernetes import collection_path
from tests.lab.processes import wait_for
from tests.lab.proxy import Proxy
from tests.running import serving
from tests.subscriptions.objects import app, namespaces, send
from tests.subscriptions.stage import brief, subscription

pytestmark = pytest.mark.slow

HEALTHS = ("Healthy", "Degraded", "Progressing")
FIELDS = "name uid health images"


class Churn:
    def __init__(self, server, seed):
        self.done = Counter()
        self._server, self._random, self._present = server, random.Random(seed), set()

    def run(self, count):
        link = self._server.connect()
        for _ in range(count):
            name = f"app-{self._random.randrange(120)}"
            method = self._random.choice(("PATCH", "PATCH", "DELETE")) if name in self._present else "POST"
            details = {"health": self._random.choice(HEALTHS), "summary": {"images": [f"web:{self.done.total()}"]}}
            send(self._server, method, app(name, "chaos", **details), link)
            (self._present.discard if method == "DELETE" else self._present.add)(name)
            self.done[method] += 1
        link.close()


def on_server(server):
    _, body = server.request("GET", collection_path(app("any", "chaos")))
    return {
        item["metadata"]["name"]: {
            "name": item["metadata"]["name"],
            "uid": item["metadata"]["uid"],
            "health": item["status"]["health"]["status"],
            "images": item["status"].get("summary", {}).get("images", []),
        }
        for item in body["items"]
    }


def replay(copy, events):
    for event in events:
        type, name = brief(event).split()
        assert (name in copy) == (type != "ADDED"), event
        if type == "REMOVED":
            del copy[name]
        else:
            copy[name] = event["app"]


def faults_of(feed):
    """Every reason for which the watch of this feed breaks from now on."""
    reasons, report = [], feed.report

    def record(state, reason=None):
        if state is FeedState.STALE:
            reasons.append(reason)
        report(state, reason)

    feed.report = record
    return reasons


def restart(server):
    server.stop("kube-apiserver")
    server.start_api_server()
    wait_for("Applications", lambda: server.request("GET", collection_path(app("any", "chaos")))[0] == 200)


def test_the_fleet_and_a_copy_built_from_events_equal_the_server_after_faults(own_server):
    server, churn = own_server, Churn(own_server, seed=4711)
    server.apply(*namespaces("chaos"))
    churn.run(100)
    with Proxy(server.port) as proxy:
        kubeconfig = server.write_kubeconfig("chaos", {"token": server.tokens["admin"]}, proxy.url)
        with (
            serving(kubeconfig=kubeconfig, namespace=["chaos"], argocd_group=["argoproj.io"]) as client,
            client.subscribe(subscription(FIELDS)) as whole,
            client.subscribe(subscription(FIELDS), where={"health": ["Healthy"]}) as healthy,
        ):
            (feed,) = client.gateway.fleet.planes["lab"].feeds[Kind.APPLICATION]
            faults, copy, healthy_copy = faults_of(feed), {}, {}
            replay(copy, whole.snapshot())
            replay(healthy_copy, healthy.snapshot())

            def catch_up(marker):
                """The events up to a new app. Then the gateway and both copies must equal the server."""
                wait_for("the watch", lambda: feed.state is FeedState.LIVE)
                send(server, "POST", app(marker, "chaos"))
                events = whole.until(lambda event: brief(event) == f"ADDED {marker}")
                replay(copy, events)
                replay(healthy_copy, healthy.until(lambda event: brief(event) == f"ADDED {marker}"))
                truth = on_server(server)
                nodes = client.data(f"{{ gitOpsApps(first: 1000) {{ nodes {{ {FIELDS} }} }} }}")["nodes"]
                assert {node["name"]: node for node in nodes} == truth
                assert copy == truth
                assert healthy_copy == {name: item for name, item in truth.items() if item["health"] == "Healthy"}
                return events[:-1]

            for _ in range(3):
                wait_for("the watch", lambda: feed.state is FeedState.LIVE)
                churn.run(100)
                faults.clear()
                proxy.cut()
                churn.run(50)
                wait_for("the cut to be noticed", lambda: faults)
            catch_up("after-cuts")

            faults.clear()
            process = server.running["kube-apiserver"]
            churn.run(100)
            restart(server)
            assert faults
            assert process.poll() is not None
            churn.run(200)
            catch_up("after-restart")

            # A restarted server has no history, so the version that the gateway resumes from has expired.
            before = on_server(server)
            proxy.refuse()
            churn.run(150)
            restart(server)
            after = on_server(server)
            faults.clear()
            proxy.restore()
            wait_for("a 410", lambda: any("410" in reason for reason in faults))
            difference = {f"REMOVED {name}" for name in before.keys() - after.keys()} | {
                f"{'MODIFIED' if name in before else 'ADDED'} {name}"
                for name in after
                if before.get(name) != after[name]
            }
            assert sorted(map(brief, catch_up("after-410"))) == sorted(difference)
            assert {entry.split()[0] for entry in difference} == {"ADDED", "MODIFIED", "REMOVED"}
            assert any(before[name] == after.get(name) for name in before)

            churn.run(100)
            catch_up("end")
    assert churn.done.total() >= 1_000
    assert min(churn.done[method] for method in ("POST", "PATCH", "DELETE")) > 100
