"""Answers questions about past deploys."""
