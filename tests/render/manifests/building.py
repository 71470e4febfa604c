"""Objects, kustomizations and requests for the tests of inputs and manifests."""

import json
from dataclasses import replace

from gateway.errors import GatewayError
from gateway.render.request import request_for
from gateway.render.state import AppState
from tests.render.helm.building import FILES, app

URL, OTHER_URL = "https://git.example.test/org/cfg", "https://git.example.test/org/shared"
DEFAULT_OPTIONS = replace(FILES, settings={"kustomize.buildOptions": ""})


def config_map(name, **data):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {json.dumps(data)}\n"


def deployment(name="web", image="nginx:1.25"):
    return f"""\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  replicas: 1
  selector:
    matchLabels: {{app: {name}}}
  template:
    metadata:
      labels: {{app: {name}}}
    spec:
      containers:
        - name: main
          image: {image}
"""


def kustomization(**fields):
    return json.dumps(fields, indent=1)


def component(**fields):
    return kustomization(apiVersion="kustomize.config.k8s.io/v1alpha1", kind="Component", **fields)


def app_files(**fields):
    content = kustomization(**fields | {"resources": ["own.yaml", *fields.get("resources", ())]})
    return {"app/kustomization.yaml": content, "app/own.yaml": config_map("own")}


def endless_app(levels):
    """Kustomizations that each use the next one twice."""
    files = {f"{levels}/kustomization.yaml": kustomization(resources=[])}
    for level in range(levels):
        files[f"{level}/kustomization.yaml"] = kustomization(resources=[f"../{level + 1}", f"../{level + 1}/"])
    return files | app_files(resources=["../0"])


def names(manifests):
    return [item["metadata"]["name"] for item in manifests.objects]


def paths(inputs):
    return {path for each in inputs.repositories for path in each.paths}


def touches(inputs, path):
    return any(each.touches(path) for each in inputs.repositories)


class Renderer:
    """Commits files, and reads the inputs or manifests of an app whose source is the folder `app`."""

    def __init__(self, reader, repository):
        self.reader, self.repository = reader, repository
        self.installation = DEFAULT_OPTIONS

    def request(self, files, name="shop", **source):
        commit = self.repository.commit("Change", files)
        one = app({"repoURL": self.repository.url, "path": "app"} | source, commit, name)
        return request_for(AppState.compared(one), self.installation)

    async def inputs(self, files, **source):
        return only(await self.reader.get_inputs([self.request(files, **source)]))

    async def manifests(self, files, **source):
        return only(await self.reader.get_manifests([self.request(files, **source)]))


def only(results):
    (result,) = results
    if isinstance(result, GatewayError):
        raise result
    return result
