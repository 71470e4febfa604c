"""Lists and watches a Kubernetes cluster, and turns its objects into records."""
