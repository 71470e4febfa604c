"""Reads the uids by which a cluster is recognized, with no more rights than watching it needs.

A cluster's address and certificates change, and two clusters can have the same address. Its uids do neither.
"""

from gateway.model.kinds import Kind
from gateway.sources.kubernetes.errors import ApiStatusError
from gateway.sources.kubernetes.list_watch import Collection
from gateway.sources.kubernetes.replay import read_page, read_uid

_FLOW_SCHEMA_HEADER = "X-Kubernetes-PF-FlowSchema-UID"
_OBJECTS_READ = 50


async def read_anchors(applications: Collection) -> list[str]:
    """Return the uids that tell this Argo CD from all others, whichever apps it has. There may be none."""
    group_version = "/".join(applications.path.split("/")[:4])
    projects = f"{group_version}/namespaces/{applications.options.argocd_namespace}/{Kind.PROJECT.value.plural}"
    return await _flow_schema(applications, projects) + await _first_uids(applications, projects)


async def read_app_uids(applications: Collection) -> list[str]:
    """Return the uids of some of the Applications."""
    return await _first_uids(applications, applications.path)


async def _flow_schema(collection: Collection, path: str) -> list[str]:
    """Return the uid of the FlowSchema for the gateway's account, which the server gives even with a refusal.

    It outlasts a reinstall of Argo CD. The namespace is added since one cluster can run several.
    """
    async with collection.client.stream(path, {"limit": "1"}, timeout=collection.options.answer_timeout) as response:
        uids = response.headers.getall(_FLOW_SCHEMA_HEADER, [])
    if len(uids) != 1 or not uids[0]:  # An API server that is a proxy for several clusters adds its own.
        return []
    return [f"{uids[0]}/{collection.options.argocd_namespace}"]


async def _first_uids(collection: Collection, path: str) -> list[str]:
    """Return the uids of the first objects at the path, or none if the gateway may not list them."""
    try:
        page = await read_page(collection, path, {"limit": str(_OBJECTS_READ)})
    except ApiStatusError as error:
        if error.status in (403, 404):
            return []
        raise
    return [uid for item in page.items or () if (uid := read_uid(item))]
