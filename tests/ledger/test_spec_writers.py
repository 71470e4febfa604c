"""An edit of a spec names the field manager that a real API server recorded for each field."""

from tests.cli.program import run
from tests.lab import fleet
from tests.lab.argocd import APPLICATIONS
from tests.lab.processes import wait_for
from tests.running import serving

NAME = "spec-writers"
EVENTS = """query($name: String!, $kind: GitOpsEventKind!) {
  gitOpsEvents(where: {name: [$name]}, kind: [$kind]) { nodes { changes { path changedBy } } } }"""


def test_each_edited_field_has_its_manager_and_a_removed_one_has_none(kubernetes):
    source = {"repoURL": "oci://registry.example.test/web", "helm": {"valuesObject": {"tag": "a", "only": {"key": 1}}}}
    spec = {"project": "default", "destination": {"server": fleet.IN_CLUSTER}, "source": source}
    edits = {
        "kubectl-edit": {"source": {"helm": {"valuesObject": {"tag": "b", "only": {"key": None}}}}},
        "image-updater": {"source": {"helm": {"parameters": [{"name": "tag", "value": "c"}]}}},
    }
    with serving(kubeconfig=kubernetes.kubeconfig) as client:

        def events(kind, count):
            def found():
                nodes = client.data(EVENTS, name=NAME, kind=kind)["nodes"]
                return len(nodes) == count and nodes

            return wait_for(f"{count} events of the kind {kind}", found)

        kubernetes.apply(fleet.resource(fleet.ARGO, "Application", NAME, "argocd") | {"spec": spec})
        try:
            events("CREATED", 1)
            for manager, edit in edits.items():
                kubernetes.request("PATCH", f"{APPLICATIONS}/{NAME}?fieldManager={manager}", {"spec": edit})
            changes = [change for event in events("SPEC_CHANGED", 2) for change in event["changes"]]
            shown = run("show", NAME, "--url", client.url).stdout
        finally:
            kubernetes.request("DELETE", f"{APPLICATIONS}/{NAME}")
    writers = {change["path"].removeprefix("spec.source.helm."): change["changedBy"] for change in changes}
    assert writers["valuesObject.tag"] == "kubectl-edit"
    assert writers["valuesObject.only.key"] is None
    assert writers["parameters[0].name"] == writers["parameters[0].value"] == "image-updater"
    assert "spec.source.helm.valuesObject.tag: a → b (last written by kubectl-edit)" in shown
