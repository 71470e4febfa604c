{{- /* A role and its binding. Takes the root, a purpose, a namespace ("" for the cluster) and rules as text. */ -}}
{{- define "gateway.grant" }}
{{- $root := index . 0 }}
{{- $namespace := index . 2 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- /* These live outside the release's namespace, where another release may have the same name. */}}
{{- $name := printf "%s:%s:%s" $root.Release.Namespace (include "gateway.name" $root) (index . 1) }}
{{- $metadata := dict "name" $name "labels" (include "gateway.labels" $root | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- index . 3 | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "gateway.name" $root }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}

{{- define "gateway.fleetRules" }}
- apiGroups: {{ toJson .Values.argocd.groups }}
  resources: [applications, applicationsets]
  verbs: [list, watch]
{{- if .Values.writes.enabled }}
- apiGroups: {{ toJson .Values.argocd.groups }}
  resources: [applications]
  verbs: [get, patch]
{{- end }}
{{- range $prefix, $plural := dict "spectrocloud" "applications" "application" "profiles" "cluster" "groups" "virtual" "clusters" }}
- apiGroups:
    - {{ $prefix }}.palette.m.crossplane.io
    {{- if not $.Values.namespaces }}
    - {{ $prefix }}.palette.crossplane.io
    {{- end }}
  resources: [{{ $plural }}]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- define "gateway.argocdRules" }}
- apiGroups: {{ toJson .Values.argocd.groups }}
  resources: [appprojects]
  verbs: [list, watch{{ if .Values.writes.enabled }}, get{{ end }}]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames:
    - {{ quote .Values.argocd.rbacConfigMap }}
    - argocd-cm
    - hanzocd-cm
    - argocd-cmd-params-cm
    - argocd-ssh-known-hosts-cm
    - argocd-tls-certs-cm
  verbs: [list, watch]
{{- if .Values.readSecrets }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- define "gateway.tokenRules" }}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
{{- range .Values.namespaces | default (list "") }}
{{- include "gateway.grant" (list $ "fleet" . (include "gateway.fleetRules" $)) }}
{{- end }}
{{- include "gateway.grant" (list . "argocd" .Values.argocd.namespace (include "gateway.argocdRules" .)) }}
{{- if .Values.auth.kubernetes.enabled }}
{{- include "gateway.grant" (list . "tokens" "" (include "gateway.tokenRules" .)) }}
{{- end }}
