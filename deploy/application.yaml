# Has Argo CD install the gateway. Set repoURL to your copy of this repository, and the image to the one you built.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: gitops-gateway
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example/platform/gitops-gateway.git
    targetRevision: main
    path: deploy/chart
    helm:
      valuesObject:
        image:
          repository: registry.example/platform/gitops-gateway
  destination:
    server: https://kubernetes.default.svc
    namespace: gitops-gateway
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
    managedNamespaceMetadata:
      labels:
        pod-security.kubernetes.io/enforce: restricted
