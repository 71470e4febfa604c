{{- /* A budget cannot keep a single pod available, and would block its node's drain whenever the pod is unready. */ -}}
{{- if and .Values.podDisruptionBudget.enabled (include "gateway.severalReplicas" .) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "gateway.selector" . | nindent 6 }}
{{- end }}
