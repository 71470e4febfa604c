"""Git remotes, read through a bounded local cache."""
