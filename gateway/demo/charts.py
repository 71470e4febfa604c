"""The files that all of the demo's charts share."""

from gateway.demo.argocd import Manifest

_DEPLOYMENT = """\
{{- $name := .Values.service | default .Chart.Name -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector:
    matchLabels:
      app: {{ $name }}
  template:
    metadata:
      labels:
        app: {{ $name }}
    spec:
      containers:
        - name: {{ $name }}
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          {{- with .Values.timeoutSeconds }}
          env: [{name: TIMEOUT_SECONDS, value: "{{ . }}"}]
          {{- end }}
          {{- with .Values.resources }}
          resources: {{ toJson . }}
          {{- end }}
"""


def chart_files(name: str, version: str = "1.0.0", folder: str = "") -> Manifest:
    """Return all of a chart but its values. `folder` ends with a slash."""
    metadata = {"apiVersion": "v2", "name": name, "version": version}
    return {f"{folder}Chart.yaml": metadata, f"{folder}templates/deployment.yaml": _DEPLOYMENT}
