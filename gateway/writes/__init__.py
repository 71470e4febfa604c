"""Server-side apply, and Argo CD's operations."""
