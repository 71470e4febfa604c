"""A scripted argocd-server, for faults that the real one cannot be made to show and for fleets that are only files."""

import json
import threading
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.lab.oidc import LoopbackServer


class Seen(NamedTuple):
    app: str
    endpoint: str
    query: dict
    authorization: str | None


def compared(name, live, desired, kind="ConfigMap"):
    """An item of /managed-resources. A side is the object's own fields, or None if it is absent."""
    head = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "web"}}
    before, after = (json.dumps(side and head | side) for side in (live, desired))
    states = {"liveState": before, "normalizedLiveState": before, "targetState": after, "predictedLiveState": after}
    return {"kind": kind, "namespace": "web", "name": name, "modified": bool(desired) and live != desired, **states}


def usual_reply(app, endpoint):
    """A Deployment with a failing Pod, an event and a drifted ConfigMap, each with the app's name in it."""
    owner = {"group": "apps", "kind": "Deployment", "namespace": "web", "name": app}
    pod = {"kind": "Pod", "namespace": "web", "name": f"{app}-pod", "uid": f"{app}-pod-uid", "parentRefs": [owner]}
    pod |= {"health": {"status": "Degraded", "message": f"{app}-crash"}, "images": [f"{app}-image"]}
    return {
        "resource-tree": {"nodes": [owner | {"uid": f"{app}-uid", "health": {"status": "Healthy"}}, pod]},
        "events": {"items": [{"type": "Warning", "reason": "BackOff", "message": f"{app}-event"}]},
        "managed-resources": {"items": [compared(app, {"data": {"a": "1"}}, {"data": {"a": f"{app}-desired"}})]},
        "manifests": {"manifests": [json.dumps({"kind": "ConfigMap", "metadata": {"name": f"{app}-rendered"}})]},
        "version": {"Version": "v3.4.3"},
        "clusters": {"items": None},
    }[endpoint]


class ScriptedArgoCd(LoopbackServer):
    """`replies` maps an app and endpoint to a status, headers and body, to None for a hang-up, or to a function.

    The gateway's polls of the version and the clusters are kept in `polls`, apart from the calls that queries cause.
    """

    def __init__(self):
        self.seen, self.polls, self.replies = [], [], {}
        self.most_at_once = self._running = 0
        self._lock = threading.Lock()

    def hang(self):
        self.closing.wait(60)

    def _reply(self, app, endpoint):
        reply = self.replies.get((app, endpoint), (200, {}, usual_reply(app, endpoint)))
        return reply() if callable(reply) else reply

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        app, endpoint = url.path.split("/")[-2:]
        seen = Seen(app, endpoint, dict(parse_qsl(url.query)), headers["Authorization"])
        if url.path in ("/api/version", "/api/v1/clusters"):
            self.polls.append(seen)
            return self._reply(app, endpoint)
        with self._lock:
            self.seen.append(seen)
            self._running += 1
            self.most_at_once = max(self.most_at_once, self._running)
        try:
            return self._reply(app, endpoint)
        finally:
            with self._lock:
                self._running -= 1
