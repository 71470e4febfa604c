{{/* Refuses, at install time, what would otherwise crash the pod or leave it open. */}}
{{- define "gateway.check" -}}
{{- $auth := .Values.auth -}}
{{- $api := default dict .Values.argocd.api -}}
{{- $authenticates := or $auth.kubernetes.enabled (not (empty $auth.oidc.issuer)) -}}
{{- if and $auth.none $authenticates -}}
  {{- fail "auth.none contradicts auth.kubernetes.enabled and auth.oidc.issuer: switch those off, or it" -}}
{{- else if not (or $auth.none $authenticates) -}}
  {{- fail "choose who may call: auth.kubernetes.enabled, auth.oidc.issuer or auth.none" -}}
{{- else if and $auth.oidc.clientId (not $auth.oidc.issuer) -}}
  {{- fail "auth.oidc.clientId needs auth.oidc.issuer" -}}
{{- else if and $auth.oidc.scopes (not $auth.oidc.clientId) -}}
  {{- fail "auth.oidc.scopes needs auth.oidc.clientId" -}}
{{- else if ne (empty $auth.oidc.issuer) (empty (or $auth.oidc.audiences $auth.oidc.clientId)) -}}
  {{- fail "auth.oidc.issuer and auth.oidc.audiences go together: give both" -}}
{{- else if and $auth.none .Values.writes.enabled (not .Values.networkPolicy.enabled) -}}
  {{- fail "writes.enabled with auth.none would let any pod edit any Application: authenticate, or set networkPolicy" -}}
{{- else if ne (empty .Values.extraPlanes.secretName) (empty .Values.extraPlanes.contexts) -}}
  {{- fail "extraPlanes.secretName and extraPlanes.contexts go together: give both" -}}
{{- else if and .Values.palette.url (not .Values.palette.secretName) -}}
  {{- fail "palette.url needs palette.secretName, a Secret that holds the API key" -}}
{{- else if and (or $api.secretName $api.caSecretName) (not $api.url) -}}
  {{- fail "argocd.api.secretName and argocd.api.caSecretName need argocd.api.url" -}}
{{- else if and $api.url $auth.kubernetes.enabled (not (or $api.secretName $auth.oidc.issuer)) -}}
  {{- fail "argocd.api.url needs argocd.api.secretName, since Kubernetes tokens are never sent to Argo CD" -}}
{{- else if and .Values.networkPolicy.enabled (not .Values.networkPolicy.from) -}}
  {{- fail "networkPolicy.from is required: Kubernetes reads an empty list as everyone" -}}
{{- end -}}
{{- include "gateway.checkLedger" . -}}
{{- end }}

{{/* The audiences of Kubernetes tokens. Never none, since the gateway would then accept the API server's tokens. */}}
{{- define "gateway.audiences" -}}
{{- .Values.auth.kubernetes.audiences | default (list "gitops-gateway") | toJson -}}
{{- end }}

{{/* One flag for each value. Takes the flag's name and a list. */}}
{{- define "gateway.flag" -}}
{{- range last . }}
- {{ printf "--%s=%v" (first $) . | quote }}
{{- end -}}
{{- end }}

{{- define "gateway.arguments" -}}
{{- with .Values -}}
- serve
- --host=0.0.0.0
- --port=8080
- --shutdown-delay-seconds={{ int .shutdownDelaySeconds }}
- --git-cache-dir=/var/cache/gateway/git
- --git-disk-bytes={{ mul .git.cacheMiB 1048576 }}
- {{ ternary "--read-secrets" "--no-read-secrets" .readSecrets }}
{{- include "gateway.flag" (list "git-allow" .git.allow) }}
{{- include "gateway.flag" (list "argocd-namespace" (list .argocd.namespace)) }}
{{- include "gateway.flag" (list "argocd-group" .argocd.groups) }}
{{- include "gateway.flag" (list "rbac-config-map" (list .argocd.rbacConfigMap)) }}
{{- include "gateway.flag" (list "application-namespace" .argocd.applicationNamespaces) }}
{{- if ne (toString (default "auto" .argocd.helmVersion)) "auto" }}
{{- include "gateway.flag" (list "helm-version" (list .argocd.helmVersion)) }}
{{- end }}
{{- include "gateway.flag" (list "namespace" .namespaces) }}
{{- if .extraPlanes.contexts }}
{{- /* This cluster comes first, because the first plane reviews tokens. */}}
{{- include "gateway.flag" (list "context" (prepend .extraPlanes.contexts (printf "%s=gateway-pod" .planeName))) }}
{{- else }}
{{- include "gateway.flag" (list "plane-name" (list .planeName)) }}
{{- end }}
{{- with .naming }}
{{- include "gateway.flag" (list "service-key" .serviceKeys) }}
{{- include "gateway.flag" (list "environment-key" .environmentKeys) }}
{{- include "gateway.flag" (list "environment" .environments) }}
{{- end }}
{{- if .auth.kubernetes.enabled }}
- --kubernetes-auth
{{- include "gateway.flag" (list "kubernetes-audience" (include "gateway.audiences" $ | fromJsonArray)) }}
{{- if .auth.kubernetes.defaultRole }}
- --kubernetes-default-role
{{- end }}
{{- end }}
{{- if .auth.oidc.issuer }}
{{- include "gateway.flag" (list "oidc-issuer" (list .auth.oidc.issuer)) }}
{{- include "gateway.flag" (list "oidc-audience" .auth.oidc.audiences) }}
{{- end }}
{{- if .auth.oidc.clientId }}
{{- include "gateway.flag" (list "oidc-client-id" (list .auth.oidc.clientId)) }}
{{- include "gateway.flag" (list "oidc-scope" .auth.oidc.scopes) }}
{{- end }}
{{- if .auth.strictValues }}
- --strict-values
{{- end }}
{{- if .auth.none }}
- --no-auth
{{- end }}
{{- if .writes.enabled }}
- --allow-writes
- --refresh-needs={{ .writes.refreshNeeds }}
{{- include "gateway.flag" (list "apply-kind" .writes.applyKinds) }}
{{- end }}
{{- $api := default dict .argocd.api }}
{{- if $api.url }}
{{- include "gateway.flag" (list "argocd-url" (list (printf "%s=%s" .planeName $api.url))) }}
{{- end }}
{{- if $api.secretName }}
{{- include "gateway.flag" (list "argocd-token-file" (list (printf "%s=/etc/gateway/argocd/token" .planeName))) }}
{{- end }}
{{- if $api.caSecretName }}
{{- include "gateway.flag" (list "argocd-ca-file" (list (printf "%s=/etc/gateway/argocd/ca.crt" .planeName))) }}
{{- end }}
{{- if .palette.url }}
- --palette-key-file=/etc/gateway/palette/key
{{- include "gateway.flag" (list "palette-url" (list .palette.url)) }}
{{- include "gateway.flag" (list "palette-project" .palette.projects) }}
{{- end }}
{{- range .extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
{{- end }}
