"""A stand-in for Palette's REST API, on loopback. It is built from Palette's OpenAPI file, not from a live one."""

import json
import time
from collections import deque
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import jsonschema
import pytest

from tests.lab.oidc import LoopbackServer

SPEC = Path(__file__).parents[3] / "shared/upstream/palette-openapi-subset.json"
LIST = "/v1/dashboard/appDeployments"
PROFILES = "/v1/dashboard/appProfiles"
PROJECTS = "/v1/dashboard/projects/metadata"
PACK_SECRET = "pack-password-4711"
HANG, HANG_UP = "hang", "hang up"


@cache
def _validator(definition):
    definitions = json.loads(SPEC.read_text())["definitions"]
    for schema in definitions.values():
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)  # or a misspelt field would pass
    return jsonschema.Draft4Validator({"$ref": f"#/definitions/{definition}", "definitions": definitions})


def violations(definition, document):
    """List how a document departs from Palette's OpenAPI file. Without that file the test is skipped."""
    if not SPEC.exists():
        pytest.skip("Palette's OpenAPI file is not in ../shared/upstream")
    return [error.message for error in _validator(definition).iter_errors(document)]


class Seen(NamedTuple):
    method: str
    path: str
    query: dict
    project_uid: str | None
    at: float


class PaletteServer(LoopbackServer):
    """`with PaletteServer() as palette`: `url`, `api_key`, `add`, `remove`, `fail`, and `requests`, a list of Seen.

    `violations()` checks every request and unscripted reply so far against the OpenAPI file.
    """

    api_key = "palette-key-0815"

    def __init__(self):
        self.projects = {"Default": f"{0xD0:024x}"}
        self.deployments = {}  # by project UID, None for the tenant; then by UID
        self.profiles = []  # which every scope lists
        self.refused_projects = set()  # listed, but closed to the key
        self.requests = []
        self.script = deque()
        self.outage = None
        self.documents = []  # each with the name of its definition in the OpenAPI file
        self.unknown_operations = []

    def __exit__(self, *details):
        super().__exit__(*details)
        assert not self.unknown_operations
        if SPEC.exists():  # without it, the test of conformance says that it was skipped
            assert not self.violations()

    def violations(self):
        return [message for definition, document in self.documents for message in violations(definition, document)]

    def add(self, uid, *, project="Default", name=None, state="Deployed", health="Healthy", labels=None, **details):
        """Add or replace a deployment.

        `details`: profile_uid, cluster_uid, lifecycle, tier_fields, and tiers, from name to condition.
        """
        metadata = {"uid": uid, "name": name or f"app-{uid}"} | ({} if labels is None else {"labels": labels})
        config = {"target": {"clusterRef": {"uid": details.get("cluster_uid", "c" * 24), "name": "vc"}}}
        profile = {"metadata": {"uid": details.get("profile_uid", "b" * 24), "name": "profile", "version": "1.0.0"}}
        tiers = details.get("tiers", {"api": {"type": "Ready", "status": "True"}})
        statuses = [
            {"name": tier, **details.get("tier_fields", {})} | ({"condition": condition} if condition else {})
            for tier, condition in tiers.items()
        ]
        template = {"appTiers": [{"name": tier, "type": "helm"} for tier in tiers]}
        summary = {
            "metadata": metadata,
            "spec": {"config": config, "profile": profile},
            "status": {"state": state, "cluster": {"state": "Running", "health": {"state": health}}},
        }
        whole = {
            "metadata": metadata | {"annotations": {"password": PACK_SECRET}},
            "spec": {"config": config, "profile": profile | {"template": template}},
            "status": {
                "state": state,
                "appTiers": statuses,
                "lifecycleStatus": {"status": details.get("lifecycle", "Running")},
            },
        }
        self._scope(project)[uid] = summary, whole

    def add_profile(self, versions):
        """Add a profile. `versions` has each version by its UID."""
        listed = [{"uid": uid, "version": version} for uid, version in versions.items()]
        spec = {"version": listed[0]["version"], "versions": listed}
        self.profiles.append({"metadata": {"uid": listed[0]["uid"], "name": "profile"}, "spec": spec})

    def remove(self, uid, *, project="Default"):
        del self._scope(project)[uid]

    def _scope(self, project):
        uid = project and self.projects.setdefault(project, f"{0xD0 + len(self.projects):024x}")
        return self.deployments.setdefault(uid, {})

    def fail(self, status, body=b"", *, headers=None, times=1):
        """Script the next replies; with `times=None`, all until `recover`. `status` may be HANG or HANG_UP.

        `script` also takes None, for a true reply, and functions of no arguments that give an entry.
        """
        reply = status if status in (HANG, HANG_UP) else (status, headers or {}, body)
        if times is None:
            self.outage = reply
        else:
            self.script.extend([reply] * times)

    def recover(self):
        self.outage = None
        self.script.clear()

    def answer(self, method, target, headers, body):
        parts = urlsplit(target)
        seen = Seen(method, parts.path, dict(parse_qsl(parts.query)), headers.get("ProjectUid"), time.monotonic())
        self.requests.append(seen)
        try:
            scripted = self.script.popleft()
        except IndexError:
            scripted = self.outage
        scripted = scripted() if callable(scripted) else scripted
        if scripted == HANG:
            self.closing.wait()
        if scripted:
            return None if scripted in (HANG, HANG_UP) else scripted
        if headers.get("ApiKey") != self.api_key:
            return self._error(401, "Unauthorized")
        return self._route(seen, body)

    def _route(self, seen, body):
        if (seen.method, seen.path) == ("GET", PROJECTS):
            items = [{"metadata": {"name": name, "uid": uid}} for name, uid in self.projects.items()]
            return self._checked(200, "v1ProjectsMetadata", {"items": items})
        allowed = [uid for name, uid in self.projects.items() if name not in self.refused_projects]
        if seen.project_uid not in (None, *allowed):
            return self._error(403, "Forbidden")
        held = self.deployments.get(seen.project_uid, {})
        if (seen.method, seen.path) == ("POST", LIST):
            self.documents.append(("v1AppDeploymentsFilterSpec", json.loads(body)))
            return self._page([summary for summary, _ in held.values()], seen.query)
        if (seen.method, seen.path) == ("POST", PROFILES):
            self.documents.append(("v1AppProfilesFilterSpec", json.loads(body)))
            start, limit = int(seen.query.get("offset", 0)), int(seen.query.get("limit", 50))
            items = self.profiles[start : start + limit]
            listmeta = {"count": len(self.profiles), "limit": limit, "offset": start + len(items)}
            return self._checked(200, "v1AppProfilesSummary", {"appProfiles": items, "listmeta": listmeta})
        folder, _, uid = seen.path.rpartition("/")
        if (seen.method, folder) != ("GET", "/v1/appDeployments"):
            self.unknown_operations.append(f"{seen.method} {seen.path}")
            return self._error(400, "BadRequest")
        return (
            self._checked(200, "v1AppDeployment", held[uid][1]) if uid in held else self._error(404, "ResourceNotFound")
        )

    def _page(self, items, query):
        limit, start = int(query.get("limit", 50)), int(query.get("continue", "+/0=").strip("+/="))
        if limit > 50:
            return self._error(400, "BadRequest")
        end = min(start + limit, len(items))
        token = f"+/{end}=" if end < len(items) else ""  # with characters that a query must escape
        listmeta = {"continue": token, "count": len(items), "limit": limit, "offset": end}
        return self._checked(200, "v1AppDeploymentsSummary", {"appDeployments": items[start:end], "listmeta": listmeta})

    def _error(self, status, code):
        return self._checked(status, "V1Error", {"code": code, "message": code, "ref": "1"})

    def _checked(self, status, definition, document):
        self.documents.append((definition, document))
        return status, {}, document
