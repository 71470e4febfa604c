"""All outbound I/O: Kubernetes, files, git and the Palette API."""
