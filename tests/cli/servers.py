"""Servers that answer the terminal commands in place of a gateway."""

from tests.lab.oidc import LoopbackServer


class Scripted(LoopbackServer):
    """Stands for what may be at a URL in place of a gateway."""

    def __init__(self, status, headers=None, seconds=0):
        self.response, self.seconds, self.targets = (status, headers or {}, {"page": "not GraphQL"}), seconds, []

    def answer(self, method, target, headers, body):
        self.targets.append(target)
        self.closing.wait(self.seconds)
        return self.response
