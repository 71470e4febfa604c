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
    audiences: [gitops-gateway]  # a token must be for one of these; an empty list means this default
    defaultRole: false  # give them policy.default too, and so give it to every pod in the cluster
  oidc:
    issuer: ""
    audiences: []
    clientId: ""  # the public client that the board signs in with; it is an audience too
    scopes: []  # what the board asks for, in place of the usual scopes
  none: false  # anyone who can connect sees everything; also switch kubernetes off
  strictValues: false  # objects, commits and outcomes need Argo CD's `repositories, get`, as values do

argocd:
  namespace: argocd
  groups: [argoproj.io, apps.hanzo.ai]
  rbacConfigMap: argocd-rbac-cm
  applicationNamespaces: []  # globs of further namespaces that it manages, where argocd-cmd-params-cm does not say
  helmVersion: auto  # or 3 or 4: the Helm that it renders with
  api:  # this cluster's argocd-server; the Secrets are in the release's namespace
    url: ""  # switches on `live`
    secretName: ""  # holds a token; without one, the caller's OIDC token is forwarded
    secretKey: token
    caSecretName: ""  # holds the certificates to trust, in place of the system's
    caSecretKey: ca.crt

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

# How apps are grouped into services and environments. An empty list keeps the gateway's defaults.
naming:
  serviceKeys: []  # labels or annotations that name an app's service
  environmentKeys: []  # those that name its environment
  environments: []  # in the order of promotion

# More clusters, from a kubeconfig in a Secret of the release's namespace.
extraPlanes:
  secretName: ""
  secretKey: kubeconfig
  contexts: []  # [ALIAS=]NAME

git:
  allow: []  # globs of remotes; empty means any over https, ssh or oci
  cacheMiB: 2048  # its volume is twice this, since a fetch ends before older clones are evicted

palette:
  url: ""  # switches on the Palette API
  secretName: ""
  secretKey: apiKey
  projects: []  # KEY=PROJECT

# The record of deploys and events. It is kept on a claim, unless you choose PostgreSQL or historyMayBeLost.
ledger:
  postgres:  # for any number of replicas
    secretName: ""  # in the release's namespace; holds postgresql://USER:PASSWORD@HOST/DATABASE
    secretKey: url
    caSecretName: ""  # holds the certificates to trust, for a URL with ?sslmode=verify-full
    caSecretKey: ca.crt
  volume:  # for one replica; an uninstall leaves the claim
    enabled: true
    size: 10Gi  # also the limit of a pod's own ledger, with historyMayBeLost
    storageClassName: ""  # the cluster's default unless given; block storage, not NFS
    existingClaim: ""  # in place of a new claim
  historyMayBeLost: false  # each pod keeps its own ledger, and loses it when it is replaced
  retentionDays: 400
  queueMiB: 32  # memory for changes that wait while the database is down

# Any other setting, such as --cors-origin=https://board.example or HTTPS_PROXY.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

replicas: null  # 1, or 2 with ledger.postgres
renderConcurrency: 2  # renderers at once; add 432Mi to the memory limit for each further one
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 2Gi}  # 10,000 apps, with every cache full and two kustomize builds at their limit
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

# For several replicas. A single pod gets none, since it could only block a node's drain.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Needs ledger.postgres or ledger.historyMayBeLost, as several replicas do.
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
