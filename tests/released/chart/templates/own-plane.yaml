{{- /* Several planes are all kubeconfig contexts, so the pod's own account needs one too. */ -}}
{{- if .Values.extraPlanes.contexts }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
data:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    clusters:
      - name: gateway-pod
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: gateway-pod
        user:
          tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    contexts:
      - name: gateway-pod
        context: {cluster: gateway-pod, user: gateway-pod}
{{- end }}
