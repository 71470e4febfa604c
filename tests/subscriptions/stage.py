"""A gateway on files whose records a test then changes, through the calls that a watch would make."""

import asyncio
import json
from contextlib import contextmanager

from gateway.fleet.plane import PlaneOptions
from gateway.model.kinds import Kind
from gateway.sources.files import load_files
from tests.lab.processes import wait_for
from tests.running import serving
from tests.subscriptions.objects import app


def subscription(fields="name", initial=True):
    return f"""subscription($where: GitOpsAppFilter) {{
      gitOpsAppChanged(where: $where, initial: {json.dumps(initial)}) {{ type appId app {{ {fields} }} }} }}"""


def brief(event):
    return f"{event['type']} {(event['appId'] or '').rpartition('/')[2]}".strip()


def _write(path, objects):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)}))
    return path


def _kind(item):
    family = "palette" if "palette" in item["apiVersion"] else "core" if item["apiVersion"] == "v1" else "argocd"
    return next(kind for kind in Kind if (kind.value.family, kind.value.kind) == (family, item["kind"]))


def _key(item):
    return item["metadata"]["namespace"], item["metadata"]["name"]


class Stage:
    def __init__(self, client, folder):
        self.client, self._folder, self._bells = client, folder, 0
        self.fleet, self.changes = client.gateway.fleet, client.gateway.services.change_feed

    def inside(self, action):
        """Runs on the gateway's event loop."""

        async def run():
            return action()

        return asyncio.run_coroutine_threadsafe(run(), self.client.loop).result(120)

    def feed(self, kind, plane="files"):
        return self.fleet.planes[plane].feeds[kind][0]

    def records(self, objects, plane="files"):
        return {_key(item): _kind(item).value.decode(json.dumps(item).encode(), plane) for item in objects}

    def put(self, item, plane="files"):
        ((key, record),) = self.records([item], plane).items()
        self.inside(lambda: self.feed(_kind(item), plane).put(key, record))

    def delete(self, item):
        self.inside(lambda: self.feed(_kind(item)).put(_key(item), None))

    def relist(self, apps):
        records = self.records(apps)
        self.inside(lambda: self.feed(Kind.APPLICATION).replace(records))

    def add_plane(self, name, objects):
        path = _write(self._folder / f"{name}.json", objects)
        self.inside(lambda: load_files([path], self.fleet.add_plane(name, PlaneOptions(in_cluster=False))))

    def await_subscribers(self, size):
        wait_for(f"{size} subscribers", lambda: len(self.changes.listeners) == size)

    def heard(self, stream, **bell):
        """All events up to now. Events keep their order, so it changes the app `bell` and reads up to that."""
        self._bells += 1
        self.put(app("bell", **bell) | {"status": {"health": {"status": f"Ring{self._bells}"}}})
        return [brief(event) for event in stream.until(lambda event: brief(event).endswith(" bell"))[:-1]]


@contextmanager
def staged(folder, objects, **settings):
    with serving(files=[str(_write(folder / "fleet.json", objects))], **settings) as client:
        yield Stage(client, folder)
