import pytest

from gateway.sources.kubernetes.client import Client, ClusterChoice
from gateway.writes.apply import Applier
from tests.writes.scratch import RBAC, Scratch, Tap

CONTROLLERS = "garbagecollector,namespace,clusterrole-aggregation,job,ttl-after-finished"


@pytest.fixture
def scratch(kubernetes):
    corner = Scratch(kubernetes)
    yield corner
    corner.clear()


@pytest.fixture
async def client(kubernetes):
    async with Client(ClusterChoice("lab", kubernetes.kubeconfig, None)) as opened:
        yield opened


@pytest.fixture
def tap(client):
    return Tap(client)


@pytest.fixture
def applier(tap):
    return Applier(tap)


@pytest.fixture
def applier_as(client, kubernetes):
    return lambda user: Applier(client.as_caller(kubernetes.tokens[user]))


@pytest.fixture(scope="module")
def controller_manager(kubernetes):
    """kube-controller-manager, for one module, listening on no port.

    It may delete only the kinds that these tests need, or it would collect other tests' objects with made-up owners.
    """
    corner = Scratch(kubernetes)
    anything = {"apiGroups": ["*"], "resources": ["*"]}
    verbs = ["get", "list", "watch", "create", "update", "patch", "deletecollection", "escalate"]
    deletable = {"apiGroups": ["", "batch"], "resources": ["configmaps", "jobs", "namespaces"], "verbs": ["delete"]}
    subjects = [{"kind": "ServiceAccount", "name": "controllers", "namespace": corner.name}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": corner.name}
    corner.create(corner.object("v1", "ServiceAccount", "controllers"))
    corner.create(corner.cluster_object(f"{RBAC}/v1", "ClusterRole", rules=[anything | {"verbs": verbs}, deletable]))
    corner.create(corner.cluster_object(f"{RBAC}/v1", "ClusterRoleBinding", roleRef=role, subjects=subjects))
    token = kubernetes.run("kubectl", "create", "token", "controllers", "-n", corner.name).strip()
    kubeconfig = kubernetes.write_kubeconfig("controllers-kubeconfig", {"token": token})
    kubernetes.start(
        "kube-controller-manager",
        *("kube-controller-manager", f"--kubeconfig={kubeconfig}", f"--controllers={CONTROLLERS}"),
        *("--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=500"),
    )
    yield
    kubernetes.stop("kube-controller-manager")
    corner.clear()
