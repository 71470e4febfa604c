"""Who the caller is, and what Argo CD lets them see."""
