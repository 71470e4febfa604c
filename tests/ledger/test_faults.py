"""Under seeded faults, every change is either recorded once or inside a gap.

The full run: TEST_LEDGER_CHANGES=10000 pytest tests/ledger/test_faults.py -s --timeout=3600
"""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from sqlalchemy import select

from gateway.ledger.records import to_seconds
from gateway.ledger.sql.tables import gaps
from tests.lab.git import GitDaemon
from tests.lab.proxy import Proxy
from tests.ledger.apps import EVENTS, sha
from tests.ledger.cluster import Namespace, settled
from tests.ledger.reading import stored_rows
from tests.running import serving_command

CHANGES = int(os.environ.get("TEST_LEDGER_CHANGES", 280))
SEED = int(os.environ.get("TEST_LEDGER_SEED", 1))
CHANGES_PER_FAULT = int(os.environ.get("TEST_LEDGER_CHANGES_PER_FAULT", 40 if CHANGES < 2_000 else 200))


class Change(NamedTuple):
    kind: str
    mark: object  # tells it from every other change of its kind
    version: int
    began: float
    ended: float


def mark_of(event):
    match event["kind"]:
        case "CREATED" | "DELETED":
            return event["subject"]["labels"]["life"]
        case "DEPLOYED":
            return event["deploy"]["revision"]
        case "SYNC_FAILED" | "SYNC_WITHOUT_DEPLOY":
            return event["operation"]["message"]
    return event["changes"][0]["after"]


class Workload:
    def __init__(self, home, chance):
        self.home, self.chance, self.apps, self.changes = home, chance, {}, []

    def run(self, count, apps=25):
        for _ in range(count):
            began = time.time()
            kind, mark = self._change(f"app-{self.chance.randrange(apps)}", f"n{len(self.changes)}")
            self.changes.append(Change(kind, mark, self.home.last_version, began, time.time()))

    def _change(self, name, mark):
        if name not in self.apps:
            self.apps[name] = self.home.app(name, labels={"life": mark}, limit=3)
            return "CREATED", mark
        app, roll = self.apps[name], self.chance.randrange(20)
        if roll == 0:
            self.apps.pop(name).delete()
            return "DELETED", app.manifest["metadata"]["labels"]["life"]
        if roll < 5:
            app.sync(sha(mark))
            return "DEPLOYED", sha(mark)
        if roll < 7:
            app.sync(sha(mark), "Failed", retries=1, message=mark)
            return "SYNC_FAILED", mark
        if roll < 9:
            app.sync(sha(mark), message=mark, dryRun=True)
            return "SYNC_WITHOUT_DEPLOY", mark
        if roll < 13:
            app.set_health(mark)
            return "HEALTH_CHANGED", mark
        if roll < 17:
            app.set_sync(mark)
            return "SYNC_STATUS_CHANGED", mark
        app.edit(info=[{"value": mark}])
        return "SPEC_CHANGED", mark


class Replica:
    def __init__(self, stack, home, url, log):
        self.proxy = stack.enter_context(Proxy(home.kubernetes.port))
        user = {"token": home.kubernetes.tokens["admin"]}
        kubeconfig = home.kubernetes.write_kubeconfig(f"faults-{log.stem}", user, self.proxy.url)
        self._flags = (f"--kubeconfig={kubeconfig}", f"--namespace={home.name}", f"--argocd-namespace={home.name}")
        self._flags += (f"--ledger={url}", "--ledger-queue-bytes=40000", f"--git-allow={GitDaemon.ALLOW}")
        self._log, self._running = log, stack.enter_context(ExitStack())
        self.start()

    def start(self):
        self.client = self._running.enter_context(serving_command(*self._flags, log=self._log))

    def kill(self):
        self.client.process.kill()
        self._running.close()


def all_events(client):
    nodes, after = [], None
    while True:
        page = client.data(EVENTS, first=2_000, after=after)
        nodes += page["nodes"]
        if not page["pageInfo"]["hasNextPage"]:
            assert page["totalCount"] == len(nodes)
            return nodes, page["coverage"]
        after = page["pageInfo"]["endCursor"]


@pytest.mark.slow
def test_every_change_is_recorded_once_or_lies_in_a_gap(request, kubernetes, url, tmp_path):
    chance, home = random.Random(SEED), Namespace(kubernetes)
    postgres = request.getfixturevalue("postgres") if url.startswith("postgresql") else None
    work = Workload(home, chance)
    faults = [
        "cut",
        "outage",
        "kill one",
        "410",
        "kill all with 410",
        *["database", "database with 410"] * bool(postgres),
    ]
    suffered, upcoming = Counter(), []
    with ExitStack() as stack:
        replicas = [Replica(stack, home, url, tmp_path / f"{n}.log") for n in range(2 if postgres else 1)]
        settled(replicas[0].client)
        while len(work.changes) < CHANGES:
            upcoming = upcoming or chance.sample(faults, len(faults))
            fault, some = upcoming.pop(), [chance.choice(replicas)]
            suffered[fault] += 1
            work.run(CHANGES_PER_FAULT * 3 // 4)
            cut_off = {"outage": some, "410": replicas}.get(fault, ())
            killed = {"kill one": some, "kill all with 410": replicas}.get(fault, ())
            for replica in replicas if fault == "cut" else ():
                replica.proxy.cut()
            for replica in cut_off:
                replica.proxy.refuse()
            for replica in killed:
                replica.kill()
            if fault.startswith("database"):
                postgres.stop()
            work.run(CHANGES_PER_FAULT // 4, apps=2)  # Few apps, so that later changes hide earlier ones.
            if fault.endswith("410"):
                home.expire_watches()
            if fault.startswith("database"):
                postgres.start()
            for replica in cut_off:
                replica.proxy.restore()
            for replica in killed:
                replica.start()
            if chance.random() < 0.7:  # Otherwise the next changes, and perhaps the next fault, meet the recovery.
                settled(chance.choice(replicas).client, first=1)

        home.app("last", labels={"life": "last"})
        for replica in replicas:
            settled(replica.client, lambda found: found["nodes"], where={"name": ["last"]})
        events, coverage = all_events(replicas[0].client)
        assert all(all_events(replica.client)[0] == events for replica in replicas)
        assert "Traceback" not in "".join(log.read_text() for log in tmp_path.glob("*.log"))

    recorded = Counter((event["kind"], mark_of(event)) for event in events)
    assert len({event["id"] for event in events}) == len(events)
    assert max(recorded.values()) == 1
    assert recorded.keys() - {change[:2] for change in work.changes} == {("CREATED", "last")}
    # A gap's times are whole seconds with a margin, so its exact range of versions is checked too.
    times = [(to_seconds(gap["since"]), to_seconds(gap["until"]) + 1) for gap in coverage["gaps"]]
    versions = stored_rows(url, select(gaps.c.after_position, gaps.c.until_position))
    missing = [change for change in work.changes if change[:2] not in recorded]
    for change in missing:
        assert any(since <= change.ended and change.began <= until for since, until in times), change
        assert any(after < change.version <= until for after, until in versions), change
    assert 0 < len(missing) < len(work.changes) / 2
    assert len(versions) <= sum(count for fault, count in suffered.items() if fault.endswith("410"))
    print(
        f"\n{len(work.changes):,} changes, {len(missing):,} of them only inside {len(versions)} gaps; {dict(suffered)}"
    )
