"""One app that real Argo CD compares with git and never syncs: the cheapest change that Argo CD itself makes."""

from tests.lab import fleet
from tests.lab.argocd import APPLICATIONS
from tests.lab.processes import wait_for


class TrackedApp:
    def __init__(self, argocd, git_daemon, name):
        self.argocd, self.name, self.repository = argocd, name, git_daemon.repository(name)
        self.subscription = f"""subscription {{
            gitOpsAppChanged(where: {{name: ["{name}"]}}, initial: true) {{ type app {{ revision }} }} }}"""

    def __enter__(self):
        first = self.repository.commit("Begin", {"manifests/README": "Nothing yet.\n"})
        destination = {"server": fleet.IN_CLUSTER, "namespace": self.name}
        project = {"sourceRepos": [self.repository.url], "destinations": [destination]}
        source = {"repoURL": self.repository.url, "path": "manifests", "targetRevision": "main"}
        spec = {"project": self.name, "source": source, "destination": destination}
        self.argocd.kubernetes.create_many([self._resource("AppProject", project)])
        self.argocd.kubernetes.create_many([self._resource("Application", spec)])

        def compared():
            if self.argocd.application(self.name).get("status", {}).get("sync", {}).get("revision") == first:
                return True
            self.argocd.refresh(self.name)  # Argo CD may have met the app before its project
            return False

        wait_for(f"Argo CD's first look at {self.name}", compared)
        return self

    def __exit__(self, *_):
        self.argocd.kubernetes.request("DELETE", f"{APPLICATIONS}/{self.name}")

    def _resource(self, kind, spec):
        return fleet.resource(fleet.ARGO, kind, self.name, "argocd") | {"spec": spec}

    def push(self):
        """Returns the commit, which only Argo CD can make the app's `revision`."""
        commit = self.repository.commit("Go on", {"manifests/README": "Still nothing.\n"})
        self.argocd.refresh(self.name)
        return commit
