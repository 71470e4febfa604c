"""Argo CD as it is installed by default: its server makes its own certificate, asks for a token and enforces RBAC."""

import base64
import secrets
import ssl

import httpx

from tests.lab import fleet
from tests.lab.argocd import ArgoCd
from tests.lab.processes import LOOPBACK, free_port, wait_for


class SecuredArgoCd(ArgoCd):
    """`token_file` holds a token of the account `gateway`, and `ca_file` the server's certificate."""

    def __init__(self, folder, kubernetes, policy, settings=None):
        super().__init__(folder, kubernetes)
        self.url = f"https://localhost:{self.port}"  # The certificate names no address.
        self.ca_file, self.token_file = self.folder / "server.pem", self.folder / "token"
        self._configure("argocd-cm", {"accounts.gateway": "apiKey", "url": self.url, **(settings or {})})
        self._configure("argocd-rbac-cm", {"policy.csv": policy})
        # If Argo CD 3.3 has to make this key itself, its login knows no OIDC issuer until the process starts again.
        key = {"stringData": {"server.secretkey": secrets.token_hex(16)}}
        assert kubernetes.request("PATCH", "/api/v1/namespaces/argocd/secrets/argocd-secret", key)[0] == 200

    def _configure(self, name, data):
        path = f"/api/v1/namespaces/argocd/configmaps/{name}"
        assert self.kubernetes.request("PATCH", path, {"data": data})[0] == 200

    def _secret(self, name, key):
        _, secret = self.kubernetes.request("GET", f"/api/v1/namespaces/argocd/secrets/{name}")
        return base64.b64decode(secret.get("data", {}).get(key, "")).decode()

    def start_server(self):
        self._component(
            "argocd-server",
            *(f"--address={LOOPBACK}", f"--metrics-address={LOOPBACK}"),
            *(f"--port={self.port}", f"--metrics-port={free_port()}"),
            *(self._redis, *self._repo_server, f"--dex-server=http://{LOOPBACK}:{self._unused_port}"),
        )
        self.ca_file.write_text(wait_for("a certificate", lambda: self._secret("argocd-secret", "tls.crt"), 300))
        password = wait_for("a password", lambda: self._secret("argocd-initial-admin-secret", "password"))
        trust = ssl.create_default_context(cafile=self.ca_file)
        with httpx.Client(base_url=self.url, verify=trust, trust_env=False, timeout=60) as http:

            def post(path, body, **headers):
                try:
                    return http.post(f"/api/v1/{path}", json=body, headers=headers).json().get("token")
                except httpx.TransportError:
                    return None

            wait_for("argocd-server", lambda: post("session", {"username": "admin", "password": password}), 300)
            admin = post("session", {"username": "admin", "password": password})
            self.token_file.write_text(post("account/gateway/token", {}, Authorization=f"Bearer {admin}"))

    def start_set_controller(self, *flags):
        """Nothing here needs ApplicationSets."""

    def add_app(self, name, repository, path, **spec):
        """Create an app in the project `default`, with a namespace of the same name."""
        source = {"repoURL": repository.url, "path": path, "targetRevision": "main"}
        spec |= {"project": "default", "source": source, "destination": {"server": fleet.IN_CLUSTER, "namespace": name}}
        self.kubernetes.request("POST", "/api/v1/namespaces", fleet.resource("v1", "Namespace", name))
        self.kubernetes.create_many([fleet.resource(fleet.ARGO, "Application", name, "argocd") | {"spec": spec}])

    def await_status(self, name, part, wanted):
        """Wait until the app's `sync` or `health` has that status."""

        def reached():
            return self.application(name).get("status", {}).get(part, {}).get("status") == wanted

        wait_for(f"{name} to be {wanted}", reached, 300)
