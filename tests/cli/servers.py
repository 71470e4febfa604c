"""Servers that answer the terminal commands in place of a gateway."""

import json

from tests.lab.oidc import LoopbackServer


class Scripted(LoopbackServer):
    """Stands for what may be at a URL in place of a gateway."""

    def __init__(self, status, headers=None, seconds=0):
        self.response, self.seconds, self.targets = (status, headers or {}, {"page": "not GraphQL"}), seconds, []

    def answer(self, method, target, headers, body):
        self.targets.append(target)
        self.closing.wait(self.seconds)
        return self.response


class Paged(LoopbackServer):
    """Stands for a gateway that gives one service a page."""

    def __init__(self, pages, seconds):
        self.pages, self.seconds = pages, seconds

    def answer(self, method, target, headers, body):
        self.closing.wait(self.seconds)
        page = int(json.loads(body)["variables"].get("after", 0))
        connection = {
            "totalCount": self.pages,
            "stale": False,
            "pageInfo": {"hasNextPage": page + 1 < self.pages, "endCursor": str(page + 1)},
            "nodes": [{"name": f"service-{page}", "environments": []}],
        }
        return 200, {}, {"data": {"gitOpsServices": connection}}
