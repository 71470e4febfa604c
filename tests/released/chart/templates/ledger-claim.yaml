{{- $volume := (include "gateway.ledger" . | fromYaml).volume -}}
{{- if and $volume.enabled (not $volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "gateway.name" . }}-ledger
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gateway.labels" . | nindent 4 }}
  # The history cannot be made again, so neither Helm nor Argo CD may delete it.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with $volume.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $volume.size }}}
{{- end }}
