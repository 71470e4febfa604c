"""A git host on loopback on which each repository has its own passwords, and ways to give one to the gateway."""

import base64
import os
import subprocess
from collections import Counter

from tests.lab.git import Repository
from tests.lab.oidc import LoopbackServer
from tests.lab.processes import LOOPBACK

ALLOW = f"http://{LOOPBACK}:*"
OWN_PASSWORD = "the-gateways-own"


class PrivateHost(LoopbackServer):
    """`passwords` holds those that open each repository. One with none is public. `requests` counts by password."""

    def __init__(self, folder):
        self.folder, self.passwords, self.requests, self.is_down = folder, {}, Counter(), False

    def repository(self, name, *passwords):
        self.passwords[name] = passwords
        return Repository(self.folder / f"{name}.git", f"{self.url}/{name}.git")

    def answer(self, method, target, headers, body):
        path, _, query = target.partition("?")
        sent = base64.b64decode(headers.get("Authorization", "").removeprefix("Basic ")).decode().partition(":")[2]
        self.requests[sent] += 1
        passwords = self.passwords[path.split("/")[1].removesuffix(".git")]
        if self.is_down:
            return 503, {}, b""
        if passwords and sent not in passwords:
            return 401, {"WWW-Authenticate": 'Basic realm="git"'}, b""
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": method,
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True, check=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().splitlines()), content


def give_own_password(way, host, home, monkeypatch):
    """Set up the user who runs the gateway so that git sends OWN_PASSWORD to the host."""
    header = "Authorization: Basic " + base64.b64encode(f"gateway:{OWN_PASSWORD}".encode()).decode()
    helper = f'[credential]\nhelper = "!f() {{ echo username=gateway; echo password={OWN_PASSWORD}; }}; f"\n'
    with_password = host.url.replace("://", f"://gateway:{OWN_PASSWORD}@")
    files, variables = {
        "netrc": ({".netrc": f"machine {LOOPBACK} login gateway password {OWN_PASSWORD}\n"}, {}),
        "helper": ({".gitconfig": helper}, {}),
        "insteadOf": ({".gitconfig": f'[url "{with_password}"]\ninsteadOf = {host.url}\n'}, {}),
        "xdg": ({"xdg/git/config": helper}, {"XDG_CONFIG_HOME": home / "xdg"}),
        "system": ({"system": helper}, {"GIT_CONFIG_SYSTEM": home / "system"}),
        "variables": (
            {},
            {"GIT_CONFIG_COUNT": 1, "GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": header},
        ),
    }[way]
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    for name, value in {"HOME": home, **variables}.items():
        monkeypatch.setenv(name, str(value))
