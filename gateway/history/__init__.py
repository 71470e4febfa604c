"""What was deployed in the past."""
