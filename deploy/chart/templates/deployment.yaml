{{- include "gateway.check" . -}}
{{- $api := default dict .Values.argocd.api -}}
{{- $ledger := include "gateway.ledger" . | fromYaml -}}
{{- $renderers := .Values.renderConcurrency | default 2 | int -}}
{{- $extraVariables := list -}}
{{- range .Values.extraEnv }}{{ $extraVariables = append $extraVariables .name }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ include "gateway.replicas" . }}
  {{- end }}
  progressDeadlineSeconds: {{ add .Values.startupSeconds 120 }}
  strategy:
    {{- if eq $ledger.store "claim" }}
    # The old pod must release the volume before the new one can mount it.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "gateway.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "gateway.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "gateway.name" . }}
      # A Service named `gateway` would otherwise set GATEWAY_PORT, which is a setting.
      enableServiceLinks: false
      # The delay, 25 s for requests to end, and time to tidy up.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 35 }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "gateway.selector" . | nindent 14 }}
      containers:
        - name: gateway
          image: {{ include "gateway.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "gateway.arguments" . | nindent 12 }}
          env:
            # Variables and not flags, so that `ledger backup` finds the ledger too, no password is an argument, and an
            # image from before the ledger still starts.
            - name: XDG_STATE_HOME
              value: /var/lib/gateway
            {{- with $ledger.retentionDays }}
            - name: GATEWAY_LEDGER_RETENTION_DAYS
              value: {{ int . | quote }}
            {{- end }}
            {{- with $ledger.queueMiB }}
            - name: GATEWAY_LEDGER_QUEUE_BYTES
              value: {{ mul . 1048576 | quote }}
            {{- end }}
            {{- if eq $ledger.store "postgres" }}
            - name: GATEWAY_LEDGER
              valueFrom:
                secretKeyRef: {name: {{ quote $ledger.postgres.secretName }}, key: {{ quote $ledger.postgres.secretKey }}}
            {{- else if and (eq $ledger.store "claim") (not (has "GATEWAY_LEDGER" $extraVariables)) }}
            - name: GATEWAY_LEDGER
              value: sqlite:////var/lib/gateway/gitops-gateway/ledger.db
            {{- end }}
            {{- if $ledger.postgres.caSecretName }}
            - name: PGSSLROOTCERT
              value: /etc/gateway/postgres/ca.crt
            {{- end }}
            # The gateway's own default follows the node's cores, but the memory limit and /tmp do not.
            - name: GATEWAY_RENDER_CONCURRENCY
              value: {{ quote $renderers }}
            {{- if .Values.extraPlanes.contexts }}
            - name: KUBECONFIG
              value: /etc/gateway/planes/own:/etc/gateway/planes/extra
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div .Values.startupSeconds 2 }}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, because a restart costs a whole new list.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: cache, mountPath: /var/cache/gateway}
            - {name: tmp, mountPath: /tmp}
            - {name: state, mountPath: /var/lib/gateway}
            {{- if $ledger.postgres.caSecretName }}
            - {name: postgres-ca, mountPath: /etc/gateway/postgres, readOnly: true}
            {{- end }}
            {{- if .Values.extraPlanes.contexts }}
            - {name: planes, mountPath: /etc/gateway/planes, readOnly: true}
            {{- end }}
            {{- if or $api.secretName $api.caSecretName }}
            - {name: argocd-api, mountPath: /etc/gateway/argocd, readOnly: true}
            {{- end }}
            {{- if .Values.palette.url }}
            - {name: palette, mountPath: /etc/gateway/palette, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: {{ mul .Values.git.cacheMiB 2 }}Mi}
        # In memory, because a kubeconfig's keys pass through it. Each renderer takes up to 48Mi.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: {{ add 64 (mul 48 $renderers) }}Mi}
        - name: state
          {{- if eq $ledger.store "claim" }}
          persistentVolumeClaim:
            claimName: {{ quote $ledger.claimName }}
          {{- else }}
          emptyDir: {sizeLimit: {{ $ledger.volume.size }}}
          {{- end }}
        {{- if $ledger.postgres.caSecretName }}
        - name: postgres-ca
          projected:
            sources:
              - secret:
                  name: {{ quote $ledger.postgres.caSecretName }}
                  items: [{key: {{ quote $ledger.postgres.caSecretKey }}, path: ca.crt}]
        {{- end }}
        {{- if .Values.extraPlanes.contexts }}
        - name: planes
          projected:
            sources:
              - configMap:
                  name: {{ include "gateway.name" . }}
                  items: [{key: kubeconfig, path: own}]
              - secret:
                  name: {{ quote .Values.extraPlanes.secretName }}
                  items: [{key: {{ quote .Values.extraPlanes.secretKey }}, path: extra}]
        {{- end }}
        {{- if or $api.secretName $api.caSecretName }}
        - name: argocd-api
          projected:
            sources:
              {{- if $api.secretName }}
              - secret:
                  name: {{ quote $api.secretName }}
                  items: [{key: {{ default "token" $api.secretKey | quote }}, path: token}]
              {{- end }}
              {{- if $api.caSecretName }}
              - secret:
                  name: {{ quote $api.caSecretName }}
                  items: [{key: {{ default "ca.crt" $api.caSecretKey | quote }}, path: ca.crt}]
              {{- end }}
        {{- end }}
        {{- if .Values.palette.url }}
        - name: palette
          projected:
            sources:
              - secret:
                  name: {{ quote .Values.palette.secretName }}
                  items: [{key: {{ quote .Values.palette.secretKey }}, path: key}]
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
