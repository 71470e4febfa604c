"""A random repository of sets and apps of apps, and random changes to it."""

import json

from tests.lab.fleet import ARGO, resource
from tests.preview.previewing import FINALIZER, PRUNING, application, application_set, config_map, folders, written

_MAP = (
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Release.Name }}-%s'}\ndata: {value: '{{ .Values.%s }}'}\n"
)
_CHART = "apiVersion: v2\nname: chart\nversion: 1.0.0\n"


class World:
    """`root` declares a set over folders, a set over files, plain children, and a chart that declares more apps."""

    def __init__(self, name, url, random):
        self.name, self._url, self._random, self._count = name, url, random, 0
        self.namespaces = [f"{name}-one", f"{name}-two"]
        self.project = resource(ARGO, "AppProject", name, "argocd") | {
            "spec": {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
        }
        self.root = self._app("root", "root", namespace="argocd")
        self._folders = {self._fresh("folder"): 0 for _ in range(2)}
        self._rows = {self._fresh("row"): self._row() for _ in range(2)}
        self._children = {self._fresh("child"): self._child() for _ in range(2)}
        self._grandchildren = {self._fresh("deep"): 0}
        self._numbers = dict.fromkeys(("default", "base", "label", "readme"), 0)
        self._sets = {"folders": True, "rows": True}
        self._at_the_tag = set(self._children)

    def _fresh(self, kind):
        self._count += 1
        return f"{kind}{self._count}"

    def _row(self):
        return {"own": self._fresh("value"), "extra": self._random.random() < 0.5, "note": 0}

    def _child(self):
        return {"namespace": self._random.choice(self.namespaces), "revision": "main", "value": 0}

    def _app(self, name, path, **more):
        usual = {
            "namespace": self.namespaces[0],
            "finalizers": [FINALIZER],
            "syncPolicy": PRUNING,
            "project": self.name,
        }
        return application(f"{self.name}-{name}", path, repo=self._url, **usual | more)

    def files(self):
        numbers = self._numbers
        files = {
            "README": str(numbers["readme"]),
            "chart/Chart.yaml": _CHART,
            "chart/values.yaml": f"shared: {numbers['default']}\nown: none\n",
            "chart/templates/own.yaml": _MAP % ("own", "own"),
            "chart/templates/extra.yaml": "{{ if .Values.extra }}\n" + _MAP % ("extra", "shared") + "{{ end }}",
            "base/kustomization.yaml": {"resources": ["map.json"]},
            "base/map.json": config_map("base", numbers["base"]),
            "root/middle.json": self._app("middle", "middle", namespace="argocd"),
            "middle/Chart.yaml": _CHART,
            "middle/values.yaml": {"apps": self._grandchildren},
            "middle/templates/apps.yaml": self._template_of_grandchildren(),
        }
        files |= {f"root/{name}.json": item for name, item in self._app_sets().items() if self._sets[name]}
        files |= {f"folders/{name}/map.json": config_map(name, value) for name, value in self._folders.items()}
        files |= {f"rows/{name}.json": row | {"name": name} for name, row in self._rows.items()}
        for name, child in self._children.items():
            files[f"root/{name}.json"] = self._app(name, name, namespace=child["namespace"], revision=child["revision"])
            files[f"{name}/kustomization.yaml"] = {"resources": ["../base", "map.json"], "namePrefix": f"{name}-"}
            files[f"{name}/map.json"] = config_map("own", child["value"])
        return written(files)

    def _template_of_grandchildren(self):
        helm = {"parameters": [{"name": "own", "value": "{{ $value }}"}]}
        app = json.dumps(self._app("{{ $name }}", "chart", source={"helm": helm}))
        return "{{ range $name, $value := .Values.apps }}\n---\n" + app + "\n{{ end }}\n"

    def _app_sets(self):
        by_folder = self._app("{{ .path.basename }}", "{{ .path.path }}")
        by_row = self._app("{{ .name }}", "chart", source={"helm": {"valueFiles": ["/rows/{{ .name }}.json"]}})
        rows = {"git": {"repoURL": self._url, "revision": "main", "files": [{"path": "rows/*.json"}]}}
        patch = "metadata: {labels: {note: 'n{{ .note }}', set: n%d}}" % self._numbers["label"]  # noqa: UP031
        return {
            "folders": application_set(f"{self.name}-folders", folders("folders/*", self._url), by_folder),
            "rows": application_set(f"{self.name}-rows", rows, by_row, templatePatch=patch),
        }

    def change(self):
        """Make one random change, and return its name."""
        random = self._random
        groups = {"folder": self._folders, "row": self._rows, "child": self._children, "deep": self._grandchildren}
        kind = random.choice([*groups, *groups, *self._numbers, "set"])
        if kind in self._numbers:
            self._numbers[kind] += 1
            return kind
        if kind == "set":
            self._sets["folders"] ^= True
            return kind
        group, action = groups[kind], random.choice(["add", "remove", "edit", "edit"])
        name = random.choice(sorted(group))
        # Argo CD never prunes a parent's last child.
        if action == "add" or (action == "remove" and len(group) == 1):
            group[self._fresh(kind)] = {"row": self._row, "child": self._child}.get(kind, int)()
        elif action == "remove":
            del group[name]
        elif kind == "row":
            group[name] = random.choice([self._row(), group[name] | {"note": group[name]["note"] + 1}])
        elif kind == "child":
            edits = [{"value": group[name]["value"] + 1}, {"namespace": random.choice(self.namespaces)}]
            edits += [{"revision": random.choice(["start", "main", "HEAD"])}] * (name in self._at_the_tag)
            group[name] = group[name] | random.choice(edits)
        else:
            group[name] += 1
        return f"{action} {name}"
