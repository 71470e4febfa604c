"""The one way from a caller's view of the fleet to repositories."""
