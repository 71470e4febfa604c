image:
  repository: ""  # required: no image is published, so build deploy/Dockerfile and push it
  tag: ""  # the chart's appVersion unless given
  digest: ""  # sha256:..., in place of the tag
  pullPolicy: IfNotPresent
  pullSecrets: []  # names

# Who may call. Kubernetes and OIDC tokens can be accepted together.
auth:
  kubernetes:
    enabled: true
    audiences: []
  oidc:
    issuer: ""
    audiences: []
  none: false  # anyone who can connect sees everything; also switch kubernetes off

argocd:
  namespace: argocd
  groups: [argoproj.io, apps.hanzo.ai]
  rbacConfigMap: argocd-rbac-cm

# Watch only these namespaces, with Roles in place of a ClusterRole. Empty means the whole cluster.
namespaces: []

# Use Argo CD's repository and cluster Secrets. Kubernetes can only grant all Secrets in Argo CD's namespace.
readSecrets: false

writes:
  enabled: false
  applyKinds: []  # globs of further kinds to diff, apply and delete
  refreshNeeds: sync  # or get

# This cluster's name, which is part of every id.
planeName: in-cluster

# More clusters, from a kubeconfig in a Secret of the release's namespace.
extraPlanes:
  secretName: ""
  secretKey: kubeconfig
  contexts: []  # [ALIAS=]NAME

git:
  allow: []  # globs of remotes; empty means any over https or ssh
  cacheMiB: 2048  # its volume is twice this, since a fetch ends before older clones are evicted

palette:
  url: ""  # switches on the Palette API
  secretName: ""
  secretKey: apiKey
  projects: []  # KEY=PROJECT

# Any other setting, such as --cors-origin=https://board.example or HTTPS_PROXY.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

replicas: 2
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 1Gi}
startupSeconds: 900  # for the first list, after which the container is restarted
shutdownDelaySeconds: 5  # keeps answering while the Service stops sending to it

# The image's user. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

service:
  port: 80

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  cpuUtilization: 200  # percent of the request; a replica can use about one core

networkPolicy:
  enabled: false
  from: []  # required: the peers that may connect, such as the router and Prometheus
  egress: []  # rules; empty leaves egress open

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
