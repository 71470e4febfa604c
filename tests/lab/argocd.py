"""Argo CD's components, against a lab Kubernetes."""

import http.client
import json
import signal
import time
from contextlib import closing, contextmanager

from tests.lab import fleet, tools
from tests.lab.processes import LOOPBACK, Processes, free_port, wait_for

APPLICATIONS = "/apis/argoproj.io/v1alpha1/namespaces/argocd/applications"
APP_SETS = "/apis/argoproj.io/v1alpha1/namespaces/argocd/applicationsets"
SETTINGS = "/api/v1/namespaces/argocd/configmaps/argocd-cm"
CONTROLLER = "argocd-application-controller"
SET_CONTROLLER = "argocd-applicationset-controller"
_LISTEN = (f"--address={LOOPBACK}", f"--metrics-address={LOOPBACK}")


def _is_healthy(port):
    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=5)) as link:
        link.request("GET", "/healthz")
        return link.getresponse().status == 200


class ArgoCd(Processes):
    def __init__(self, folder, kubernetes):
        super().__init__(folder)
        self.kubernetes = kubernetes
        self.authorities = self.folder / "authorities"  # as argocd-tls-certs-cm is mounted: a PEM file for each host
        self.authorities.mkdir(exist_ok=True)
        self.env["KUBECONFIG"] = str(kubernetes.kubeconfig)
        self.port, self._redis_port, self._repo_port, self._unused_port = (free_port() for _ in range(4))
        self.url = f"http://{LOOPBACK}:{self.port}"
        self._redis = f"--redis={LOOPBACK}:{self._redis_port}"
        self._repo_server = (f"--repo-server={LOOPBACK}:{self._repo_port}", "--repo-server-plaintext")

    def _component(self, name, *flags):
        """The `argocd` program becomes any component, by ARGOCD_BINARY_NAME."""
        scratch = self.folder / "tmp"
        scratch.mkdir(exist_ok=True)
        paths = ("TMPDIR", "ARGOCD_SSH_DATA_PATH", "ARGOCD_PLUGINSOCKFILEPATH")
        self.start(
            name,
            *("argocd", "--loglevel=warn", *flags),
            ARGOCD_BINARY_NAME=name,
            ARGOCD_FAKE_IN_CLUSTER="true",  # kubernetes.default.svc now means KUBECONFIG's server
            ARGOCD_TLS_DATA_PATH=str(self.authorities),
            SSL_CERT_DIR=str(self.authorities),  # Argo CD gives `helm dependency build` no CA for a registry.
            ARGOCD_ASK_PASS_SOCK=str(scratch / "ask"),  # By default, all repo servers on a machine share one socket.
            ARGOCD_GPG_ENABLED="false",
            GRPC_ENABLE_TXT_SERVICE_CONFIG="false",
            **dict.fromkeys(paths, str(scratch)),
        )

    def boot(self, *, controllers=True):
        label = {"metadata": {"labels": {"app.kubernetes.io/version": f"v{tools.ARGOCD_VERSION}"}}}
        self.kubernetes.request("PATCH", SETTINGS, label)  # as Argo CD's Helm chart does
        self.start("redis", "redis-server", "--bind", LOOPBACK, "--port", self._redis_port, "--save", "")
        self.start_server()  # it also writes the key that the controllers need
        if controllers:
            self._component(
                "argocd-repo-server",
                *(*_LISTEN, f"--port={self._repo_port}", f"--metrics-port={free_port()}", self._redis),
                *("--disable-tls", "--revision-cache-expiration=1s"),
            )
            self.start_controller()
            self.start_set_controller()
        return self

    def start_server(self):
        self._component(
            "argocd-server",
            *(*_LISTEN, f"--port={self.port}", f"--metrics-port={free_port()}", "--insecure", "--disable-auth"),
            *(self._redis, *self._repo_server, f"--dex-server=http://{LOOPBACK}:{self._unused_port}"),
        )
        wait_for("argocd-server", lambda: _is_healthy(self.port), 300)

    def start_controller(self, *flags):
        """Until it has listed the projects, it may mark an app as having none, and so fail its sync."""
        unused, port = f"--commit-server={LOOPBACK}:{self._unused_port}", free_port()
        self._component(CONTROLLER, self._redis, *self._repo_server, unused, f"--metrics-port={port}", *flags)
        wait_for(CONTROLLER, lambda: _is_healthy(port), 300)

    @contextmanager
    def controller_paused(self):
        """Hold the controller still. A restart would not do, since it may fail a sync that is waiting for it."""
        self.running[CONTROLLER].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.running[CONTROLLER].send_signal(signal.SIGCONT)

    def start_set_controller(self, *flags):
        self._component(
            SET_CONTROLLER,
            *(f"--argocd-repo-server={LOOPBACK}:{self._repo_port}", "--repo-server-plaintext", *flags),
            *(f"--{port}-addr={LOOPBACK}:{free_port()}" for port in ("metrics", "probe", "webhook")),
        )

    @contextmanager
    def plugin(self, name, script):
        """Run a config management plugin, which generates with a shell script and serves apps that name it."""
        spec = {"generate": {"command": ["sh", "-c", script]}}
        config = {"apiVersion": fleet.ARGO, "kind": "ConfigManagementPlugin", "metadata": {"name": name}, "spec": spec}
        (self.folder / "plugin.yaml").write_text(json.dumps(config))
        socket = self.folder / "tmp" / f"{name}.sock"
        self._component("argocd-cmp-server", f"--config-dir-path={self.folder}")
        try:
            wait_for(f"the plugin {name}", socket.exists)
            yield
        finally:
            self.stop("argocd-cmp-server")
            socket.unlink(missing_ok=True)  # The repo server would wait for it at each later rendering.

    def application(self, name):
        """The live Application, or {}."""
        status, body = self.kubernetes.request("GET", f"{APPLICATIONS}/{name}")
        return body if status == 200 else {}

    def refresh(self, *names):
        """Have Argo CD read git for these apps now, not at its next poll."""
        time.sleep(1.1)  # outlast the repo server's revision cache
        patch = {"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}}
        for name in names:
            self.kubernetes.request("PATCH", f"{APPLICATIONS}/{name}", patch)


class LiveFleet:
    """Six apps in three projects that real Argo CD has taken through three releases. One has never synced."""

    def __init__(self, argocd, repository):
        self.argocd, self.kubernetes, self.repository = argocd, argocd.kubernetes, repository
        self.apps = fleet.members(6, orgs=3)
        self.commits = []
        self.kubernetes.apply(*fleet.organisations(self.apps, repository.url))
        for _ in range(3):
            self.release()
        self.kubernetes.create_many(fleet.palette(self.apps))

    def release(self):
        """Commit new values for every app, and wait until Argo CD has acted on them. Returns the commit."""
        number = len(self.commits)
        files = fleet.CHART | fleet.values_files(self.apps, number)
        self.commits.append(self.repository.commit(f"Release {number}", files))
        if number:
            self.argocd.refresh(*(app.application for app in self.apps))
        else:
            self.kubernetes.apply(fleet.application_set(self.repository.url))
        wait_for(f"release {number}", lambda: all(map(self._settled, self.apps)))
        return self.commits[-1]

    def _settled(self, app):
        status, head = self.argocd.application(app.application).get("status", {}), self.commits[-1]
        if status.get("sync", {}).get("revision") != head:
            return False
        deployed = status.get("history", [{}])[-1].get("revision") == head and status["sync"]["status"] == "Synced"
        return not app.automated or (deployed and status.get("operationState", {}).get("phase") == "Succeeded")
