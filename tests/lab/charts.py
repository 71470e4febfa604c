"""Chart repositories on loopback: a server whose replies a test sets, and a real OCI registry."""

import hashlib
import json
import os
import shutil
import socket
import ssl
import threading
from base64 import b64encode
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from tests.lab.processes import LOOPBACK, Processes, free_port, wait_for
from tests.sources.git.servers import CERTIFICATE, KEY_PEM

USER, PASSWORD = "reader", "s3cret"
BASIC = "Basic " + b64encode(f"{USER}:{PASSWORD}".encode()).decode()
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
HELM_CONFIG = "application/vnd.cncf.helm.config.v1+json"
HELM_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


class Reply(NamedTuple):
    body: bytes = b""
    status: int = 200
    headers: dict | None = None


class Seen(NamedTuple):
    path: str
    authorization: str | None
    status: int


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, authorization = self.server.host, self.headers["Authorization"]
        path = self.path.partition("?")[0]
        reply = host.replies.get(self.path) or host.replies.get(path) or Reply(b"body-of-the-reply", 404)
        tag = f'"{sha256(reply.body)}"'
        required = host.required.get(path, host.required.get("*"))
        if required and authorization != required:
            reply = Reply(b"body-of-the-reply", 401, {"WWW-Authenticate": host.challenge})
        elif self.headers["If-None-Match"] == tag:
            reply = Reply(status=304)
        host.seen.append(Seen(self.path, authorization, reply.status))
        self.send_response(reply.status)
        for name, value in ({"ETag": tag, "Content-Length": len(reply.body)} | (reply.headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            with suppress(OSError):
                self.wfile.write(reply.body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class ChartHost:
    """Serves `replies` by path. `required` has the Authorization header that a path needs, or "*" for all."""

    def __init__(self, scheme, port):
        self.address = f"{LOOPBACK}:{port}"
        self.url = f"{scheme}://{self.address}"
        self.replies, self.required, self.seen, self.entries = {}, {}, [], {}
        self.challenge = "Basic"

    def publish(self, name, version, archive, **entry):
        """Add a version to the Helm repository."""
        file = f"{name}-{version}.tgz"
        listed = {"apiVersion": "v2", "name": name, "version": version, "urls": [file], "digest": sha256(archive)}
        self.entries.setdefault(name, []).append(listed | entry)
        self.replies[f"/{file}"] = Reply(archive)
        self.replies["/index.yaml"] = Reply(json.dumps({"apiVersion": "v1", "entries": self.entries}).encode())

    def push(self, name, tag, archive, config=HELM_CONFIG, layer=HELM_LAYER):
        """Add a tag to the registry, and return its digest."""
        metadata = json.dumps({"apiVersion": "v2", "name": name.rpartition("/")[2], "version": tag}).encode()
        described = {"config": self._add_blob(name, metadata, config), "layers": [self._add_blob(name, archive, layer)]}
        manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST} | described)
        digest = f"sha256:{sha256(manifest.encode())}"
        self.entries.setdefault(name, []).append(tag)
        self.replies[f"/v2/{name}/tags/list"] = Reply(json.dumps({"tags": self.entries[name]}).encode())
        headers = {"Content-Type": MANIFEST, "Docker-Content-Digest": digest}
        for reference in (tag, digest):
            self.replies[f"/v2/{name}/manifests/{reference}"] = Reply(manifest.encode(), headers=headers)
        return digest

    def _add_blob(self, name, content, media_type):
        digest = f"sha256:{sha256(content)}"
        self.replies[f"/v2/{name}/blobs/{digest}"] = Reply(content)
        return {"mediaType": media_type, "digest": digest, "size": len(content)}


@contextmanager
def chart_host(tls_folder=None, *, client_certificate=False):
    """With `tls_folder` it speaks HTTPS, with CERTIFICATE."""
    with ThreadingHTTPServer((LOOPBACK, 0), _Handler) as server:
        if tls_folder:
            (tls_folder / "host.pem").write_text(CERTIFICATE + KEY_PEM)
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=CERTIFICATE)
            context.load_cert_chain(tls_folder / "host.pem")
            context.verify_mode = ssl.CERT_REQUIRED if client_certificate else ssl.CERT_NONE
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.host = ChartHost("https" if tls_folder else "http", server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.host
        finally:
            server.shutdown()


class OciRegistry(Processes):
    """The reference registry, over HTTPS, for USER and PASSWORD only. conda-forge has none, so it is Debian's."""

    def boot(self):
        if not shutil.which("docker-registry"):
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("no OCI registry: put Debian's docker-registry on PATH")
        port = free_port()
        self.address = f"{LOOPBACK}:{port}"
        hashed = self.run("argocd", "account", "bcrypt", "--password", PASSWORD).strip()
        configuration = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.folder / "storage")}},
            "http": {"addr": self.address, "tls": {"certificate": "ca.pem", "key": "key.pem"}},
            "auth": {"htpasswd": {"realm": "lab", "path": "htpasswd"}},
        }
        files = {"ca.pem": CERTIFICATE, "key.pem": KEY_PEM, "htpasswd": f"{USER}:{hashed}\n"}
        for name, text in (files | {"registry.yaml": json.dumps(configuration)}).items():
            (self.folder / name).write_text(text)
        self.start("registry", "docker-registry", "serve", "registry.yaml")

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, port)) == 0

        wait_for("the registry", listens)
        return self

    def push(self, archive, folder="charts"):
        (self.folder / "chart.tgz").write_bytes(archive)
        access = ("--ca-file=ca.pem", f"--username={USER}", f"--password={PASSWORD}", "--registry-config=auth.json")
        self.run("helm", "push", "chart.tgz", f"oci://{self.address}/{folder}", *access)
