"""Real Kubernetes and real Argo CD, as plain processes on loopback."""
