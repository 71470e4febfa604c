"""Generates a chart of the size and shape of Argo CD's own: some 150 files, 3 large CRDs and 60 objects.

Like that chart, it has a random function that is called only under a setting that is off.
"""

import random
import textwrap

import yaml

COMPONENTS = [f"part{number}" for number in range(8)]
_WORDS = ("the", "of", "a", "name", "path", "list", "source", "value", "is", "used", "when", "target", "revision")
_CRD_FIELDS = (2_200, 900, 60)
_OPTIONAL_TEMPLATES = 11  # of each component, which render nothing by default
_SETTINGS = 40  # of each component

_HELPERS = """\
{{- define "name" -}}{{ default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}{{- end }}
{{- define "selector" -}}
app.kubernetes.io/name: {{ include "name" .root }}-{{ .part }}
app.kubernetes.io/instance: {{ .root.Release.Name }}
{{- end }}
{{- define "metadata" -}}
name: {{ include "name" .root }}-{{ .part }}
namespace: {{ .root.Release.Namespace }}
labels:
  {{- include "selector" . | nindent 2 }}
  helm.sh/chart: {{ .root.Chart.Name }}-{{ .root.Chart.Version }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}
"""
_DEPLOYMENT = """\
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- include "selector" $context | nindent 6 }}
  template:
    metadata:
      labels: {{- include "selector" $context | nindent 8 }}
      annotations:
        checksum/settings: {{ toYaml $values.settings | sha256sum }}
    spec:
      containers:
        - name: main
          image: {{ $values.image.repository }}:{{ $values.image.tag }}
          resources: {{- toYaml $values.resources | nindent 12 }}
          env:
            {{- range $key, $_ := $values.settings }}
            - name: {{ snakecase $key | upper }}
              valueFrom:
                configMapKeyRef:
                  name: {{ include "name" $ }}-{{ $context.part }}
                  key: {{ $key }}
                  optional: true
            {{- end }}
"""
_SECRET = """\
data:
  password: {{ if $values.password }}{{ b64enc $values.password }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
"""
_RBAC = "rbac.authorization.k8s.io/v1"
_OBJECTS = {
    ("apps/v1", "Deployment"): _DEPLOYMENT,
    ("v1", "ConfigMap"): "data: {{- toYaml $values.settings | nindent 2 }}\n",
    ("v1", "Secret"): _SECRET,
    ("v1", "Service"): 'spec:\n  ports: [{port: 80}]\n  selector: {{- include "selector" $context | nindent 4 }}\n',
    ("v1", "ServiceAccount"): "automountServiceAccountToken: true\n",
    (_RBAC, "Role"): "rules: {{- toYaml $values.rules | nindent 2 }}\n",
    (_RBAC, "ClusterRole"): "rules: {{- toYaml $values.rules | nindent 2 }}\n",
}


def large_chart() -> dict[str, bytes]:
    chance = random.Random(0)
    files = {
        "Chart.yaml": "apiVersion: v2\nname: large\nversion: 1.0.0\n",
        "values.yaml": "".join(_values(part, chance) for part in COMPONENTS),
        "templates/_helpers.tpl": _HELPERS,
    }
    for number, fields in enumerate(_CRD_FIELDS):
        files[f"templates/crds/{number}.yaml"] = _crd(f"thing{number}s", fields, chance)
    for part in COMPONENTS:
        for (api_version, kind), body in _OBJECTS.items():
            files[f"templates/{part}/{kind.lower()}.yaml"] = _template(part, "enabled", api_version, kind, body)
        for number in range(_OPTIONAL_TEMPLATES):
            files[f"templates/{part}/extra{number}.yaml"] = _template(
                part, "extras", "apps/v1", "DaemonSet", _DEPLOYMENT
            )
    return {name: text.encode() for name, text in files.items()}


def _sentence(chance: random.Random) -> str:
    return " ".join(chance.choices(_WORDS, k=chance.randint(8, 36)))


def _values(part: str, chance: random.Random) -> str:
    values = {
        "enabled": True,
        "extras": False,
        "replicas": 1,
        "password": chance.randbytes(8).hex(),
        "image": {"repository": f"registry.example.test/{part}", "tag": "1.0.0"},
        "resources": {"limits": {"cpu": "500m", "memory": "512Mi"}},
        "rules": [{"apiGroups": [""], "resources": [each], "verbs": ["get", "list"]} for each in ("pods", "events")],
        "settings": {f"setting{number}": chance.choice(_WORDS) for number in range(_SETTINGS)},
        "optional": {f"option{number}": {"enabled": False, "labels": {}} for number in range(_SETTINGS)},
    }
    return "".join(f"# {_sentence(chance)}\n{line}\n" for line in yaml.safe_dump({part: values}).splitlines())


def _template(part: str, switch: str, api_version: str, kind: str, body: str) -> str:
    variables = f'{{{{- $values := .Values.{part} }}}}{{{{- $context := dict "root" . "part" "{part}" }}}}\n'
    head = f'apiVersion: {api_version}\nkind: {kind}\nmetadata: {{{{- include "metadata" $context | nindent 2 }}}}\n'
    return f"{variables}{{{{- if $values.{switch} }}}}\n{head}{body}{{{{- end }}}}\n"


def _crd(plural: str, fields: int, chance: random.Random) -> str:
    """Write a CRD whose fields lie deep in its schema, so that most of its text is indentation, as in real ones."""
    properties = {
        f"field{number}": {"description": _sentence(chance), "type": "array", "items": {"type": "string"}}
        for number in range(fields)
    }
    schema = textwrap.indent(yaml.safe_dump({"properties": properties, "type": "object"}, width=60), " " * 40)
    head = (
        f"apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: {plural}.example.test"
    )
    return f"{head}\nspec:\n  versions:\n    - name: v1\n      schema:\n        openAPIV3Schema:\n{schema}"
