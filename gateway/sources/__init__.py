"""All outbound I/O: Kubernetes, files, git, chart repositories, and the APIs of other systems."""
