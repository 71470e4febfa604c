"""The `gitops-gateway` command and its subcommands."""
