"""The gateway beside real argocd-server, in one run. `make bench`; docs/performance.md has the method."""
