"""etcd and kube-apiserver."""

import http.client
import json
import secrets
import ssl
from concurrent.futures import ThreadPoolExecutor

from tests.lab import crds, fleet
from tests.lab.processes import LOOPBACK, Processes, free_port, wait_for

# Static users with no rights until a test grants some, each with its groups.
USERS = {"reader": "readers", "writer": "writers,staff", "nobody": "staff"}


class Kubernetes(Processes):
    def __init__(self, folder):
        super().__init__(folder)
        self.port = free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.etcd = f"http://{LOOPBACK}:{free_port()}"
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", *USERS)}
        self.certificate = self.folder / "certs/apiserver.crt"
        self.kubeconfig = self.write_kubeconfig("kubeconfig", {"token": self.tokens["admin"]})
        self.env["KUBECONFIG"] = str(self.kubeconfig)

    def write_kubeconfig(self, name, user, server=None):
        """A kubeconfig whose one context, `lab`, reaches this server as `user`, a kubeconfig user block."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "user", "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "user", "namespace": "argocd"}}],
        }
        path = self.folder / name
        path.write_text(json.dumps(config))
        return path

    def boot(self, definitions=None):
        """Start, with Argo CD's and Palette's kinds unless `definitions` names others."""
        self.run("openssl", "genrsa", "-out", "sa.key", "2048")
        groups = {"admin": "system:masters", **USERS}
        lines = (f'{token},{user},{user},"{groups[user]}"\n' for user, token in self.tokens.items())
        (self.folder / "tokens.csv").write_text("".join(lines))
        peer = f"http://{LOOPBACK}:{free_port()}"
        self.start(
            "etcd",
            *("etcd", "--data-dir=etcd", "--quota-backend-bytes=8000000000", f"--initial-cluster=default={peer}"),
            *(f"--listen-client-urls={self.etcd}", f"--advertise-client-urls={self.etcd}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
        )
        self.start_api_server()
        self.install(*(crds.argocd() + crds.palette() if definitions is None else definitions))
        self.apply(*fleet.argocd_settings())
        return self

    def start_api_server(self):
        self.start(
            "kube-apiserver",
            *("kube-apiserver", f"--etcd-servers={self.etcd}", "--cert-dir=certs", f"--secure-port={self.port}"),
            *(f"--bind-address={LOOPBACK}", f"--advertise-address={LOOPBACK}", "--endpoint-reconciler-type=none"),
            *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24"),
            *("--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key"),
            f"--service-account-issuer=https://{LOOPBACK}",
        )
        wait_for("kube-apiserver", lambda: self.request("GET", "/readyz")[0] == 200)

    def install(self, *definitions):
        """Apply CRDs, and wait until they are served."""

        def served(spec):
            status, body = self.request("GET", f"/apis/{spec['group']}/{spec['versions'][0]['name']}")
            return status == 200 and spec["names"]["plural"] in (found["name"] for found in body["resources"])

        if definitions:
            self.apply(*definitions)
        wait_for("the CRDs", lambda: all(served(definition["spec"]) for definition in definitions))

    def connect(self):
        trust = ssl.create_default_context(cafile=self.certificate)
        return http.client.HTTPSConnection(LOOPBACK, self.port, context=trust, timeout=120)

    def request(self, method, path, body=None, *, link=None):
        """Status and body, as the administrator. A PATCH is a merge patch."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.tokens['admin']}", "Content-Type": content_type}
        connection = link or self.connect()
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        finally:
            if link is None:
                connection.close()
        return reply.status, json.loads(text) if text.startswith("{") else text

    def apply(self, *objects):
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.run("kubectl", "apply", "--server-side", "--force-conflicts", "--validate=false", "-f-", stdin=listing)

    def get(self, *what):
        return json.loads(self.run("kubectl", "get", *what, "-o", "json"))

    def create_many(self, objects):
        """Create namespaced custom resources whose plural is the kind plus `s`, far faster than kubectl."""

        def create(share):
            link = self.connect()
            for item in share:
                status, body = self.request("POST", collection_path(item), item, link=link)
                if status != 201:
                    raise RuntimeError(f"{collection_path(item)}: {status} {body}")
            link.close()

        items = list(objects)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(create, (items[start::8] for start in range(8))))


def collection_path(item):
    return f"/apis/{item['apiVersion']}/namespaces/{item['metadata']['namespace']}/{item['kind'].lower()}s"
