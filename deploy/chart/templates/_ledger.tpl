{{/*
Not empty if extraEnv or extraArgs names a store of the user's own: any but what is visibly SQLite or `memory`.
As in the gateway, a flag wins over the variable.
*/}}
{{- define "gateway.hasOwnLedger" -}}
{{- $named := "" -}}
{{- range .Values.extraEnv -}}
  {{- if eq .name "GATEWAY_LEDGER" -}}
    {{- $named = .value | default (empty .valueFrom | ternary "" "valueFrom") | toString -}}
  {{- end -}}
{{- end -}}
{{- $previous := "" -}}
{{- range .Values.extraArgs -}}
  {{- $word := toString . -}}
  {{- if or (eq $previous "--ledger") (hasPrefix "--ledger=" $word) -}}
    {{- $named = trimPrefix "--ledger=" $word -}}
  {{- end -}}
  {{- $previous = $word -}}
{{- end -}}
{{- if and $named (ne $named "memory") (not (hasPrefix "sqlite" $named)) }}true{{ end -}}
{{- end }}

{{/*
The ledger's values with their defaults, which `helm upgrade --reuse-values` from an older chart leaves out.
Adds `store`, which is postgres, own, emptyDir or claim, and `claimName`.
*/}}
{{- define "gateway.ledger" -}}
{{- $postgres := dict "secretKey" "url" "caSecretKey" "ca.crt" -}}
{{- $volume := dict "enabled" true "size" "10Gi" -}}
{{- $ledger := mergeOverwrite (dict "postgres" $postgres "volume" $volume) (default dict .Values.ledger) -}}
{{- $store := "claim" -}}
{{- if $ledger.postgres.secretName -}}
  {{- $store = "postgres" -}}
{{- else if include "gateway.hasOwnLedger" . -}}
  {{- $store = "own" -}}
{{- else if $ledger.historyMayBeLost -}}
  {{- $store = "emptyDir" -}}
{{- end -}}
{{- $claimName := $ledger.volume.existingClaim | default (printf "%s-ledger" (include "gateway.name" .)) -}}
{{- merge (dict "store" $store "claimName" $claimName) $ledger | toYaml -}}
{{- end }}

{{/* The number of replicas without autoscaling. By default there are two only if they can share the ledger. */}}
{{- define "gateway.replicas" -}}
{{- if kindIs "invalid" .Values.replicas -}}
  {{- has (include "gateway.ledger" . | fromYaml).store (list "postgres" "own") | ternary 2 1 -}}
{{- else -}}
  {{- int .Values.replicas -}}
{{- end -}}
{{- end }}

{{/* Not empty if there may be several replicas. */}}
{{- define "gateway.severalReplicas" -}}
{{- if or .Values.autoscaling.enabled (gt (include "gateway.replicas" . | int) 1) }}true{{ end -}}
{{- end }}

{{- define "gateway.ledgerChoices" -}}
Choose one:
  - to share PostgreSQL, set ledger.postgres.secretName to a Secret that holds its URL
  - to keep the history on a claim, set replicas=1, autoscaling.enabled=false and ledger.volume.enabled=true
  - to accept that history may be lost with each pod, and that replicas disagree, set ledger.historyMayBeLost=true
{{- end }}

{{/* Refuses values that contradict each other, or that would lose history without saying so. */}}
{{- define "gateway.checkLedger" -}}
{{- $ledger := include "gateway.ledger" . | fromYaml -}}
{{- $choices := include "gateway.ledgerChoices" . -}}
{{- if and $ledger.postgres.caSecretName (not $ledger.postgres.secretName) -}}
  {{- fail "ledger.postgres.caSecretName needs ledger.postgres.secretName" -}}
{{- else if and $ledger.historyMayBeLost $ledger.postgres.secretName -}}
  {{- fail "ledger.historyMayBeLost contradicts ledger.postgres.secretName: keep one" -}}
{{- else if and $ledger.historyMayBeLost (or $ledger.volume.existingClaim $ledger.volume.storageClassName) -}}
  {{- fail "ledger.historyMayBeLost contradicts ledger.volume.existingClaim and ledger.volume.storageClassName: keep one" -}}
{{- else if and (eq $ledger.store "claim") (include "gateway.severalReplicas" .) -}}
  {{- fail (print "several replicas, or autoscaling, cannot share a ledger without PostgreSQL. " $choices) -}}
{{- else if and (eq $ledger.store "claim") (not $ledger.volume.enabled) -}}
  {{- fail (print "ledger.volume.enabled is false, so nothing would keep the ledger. " $choices) -}}
{{- end -}}
{{- end }}
