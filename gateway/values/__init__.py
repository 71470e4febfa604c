"""ApplicationSet parameters and Helm values."""
